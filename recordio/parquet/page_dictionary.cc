#include "recordio/parquet/page_dictionary.h"

#include "base/endian.h"

namespace riomaster::recordio {

std::string_view TakePlainValue(ByteCursor& bytes, const ColumnType& type) {
  if (type.value_bytes) return bytes.Bytes(*type.value_bytes);
  const std::string_view length = bytes.Bytes(4);
  const size_t size = bytes.ok() ? bytes.Bytes(Load32(length.data())).size() : 0;
  return {length.data(), bytes.ok() ? 4 + size : 0};
}

StatusOr<PageDictionary> PageDictionary::Of(std::unique_ptr<Scratch> page, uint64_t values,
                                            const ColumnType& type) {
  PageDictionary dictionary;
  dictionary.values_ = values;
  dictionary.largest_ = type.value_bytes.value_or(0);
  ByteCursor bytes(page->bytes());
  bytes.Bytes(values * dictionary.largest_);
  if (!type.value_bytes) dictionary.starts_.push_back(0);
  for (uint64_t i = 0; !type.value_bytes && i < values && bytes.ok(); ++i) {
    if (i % kValuesBetweenForgetting == 0) page->Forget();
    const uint64_t size = TakePlainValue(bytes, type).size();
    dictionary.starts_.push_back(dictionary.starts_.back() + size);
    dictionary.largest_ = std::max(dictionary.largest_, size);
  }
  if (!bytes.ok()) return DamagedPage("lacks values of its dictionary");
  page->Forget();
  dictionary.page_ = std::move(page);
  return dictionary;
}

std::string_view PageDictionary::At(uint64_t index) const {
  if (index >= values_) return {};
  if (starts_.empty()) return page_->bytes().substr(index * largest_, largest_);
  return page_->bytes().substr(starts_[index], starts_[index + 1] - starts_[index]);
}

}  // namespace riomaster::recordio
