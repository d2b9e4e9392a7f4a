#include "recordio/parquet/page_splitter.h"

#include <bit>

namespace riomaster::recordio {
namespace {

constexpr uint64_t kBytesBetweenForgetting = uint64_t{16} << 20;

}  // namespace

bool PageSplitter::CanSplit(const PageHeader& header, const ColumnType& type,
                            const PageDictionary* dictionary) {
  const auto has_runs = [](uint64_t encoding, uint32_t max_level) {
    return max_level == 0 || (max_level < 256 && encoding == PageHeader::kRuns);
  };
  return header.is_data() && type.value_bytes != 0 &&
         (header.has_indices() ? dictionary != nullptr : header.encoding == PageHeader::kPlain) &&
         has_runs(header.repetition_encoding, type.max_repetition) &&
         has_runs(header.definition_encoding, type.max_definition);
}

PageSplitter::PageSplitter(std::unique_ptr<Scratch> page, const PageHeader& header,
                           const ColumnType& type, const PageDictionary* dictionary)
    : page_(std::move(page)),
      type_(type),
      dictionary_(header.has_indices() ? dictionary : nullptr),
      left_(header.values),
      rest_(page_->bytes()),
      repetitions_(TakeLevels(header, header.repetition_bytes, type.max_repetition)),
      definitions_(TakeLevels(header, header.definition_bytes, type.max_definition)) {
  if (dictionary_ == nullptr) return;
  const uint32_t bit_width = rest_.left() > 0 ? rest_.Byte() : 0;
  indices_.emplace(rest_.Bytes(rest_.left()), bit_width);
}

RunReader PageSplitter::TakeLevels(const PageHeader& header, uint64_t bytes_in_v2,
                                   uint32_t max_level) {
  const auto bit_width = static_cast<uint32_t>(std::bit_width(max_level));
  if (header.type == PageHeader::kDataV2) return {rest_.Bytes(bytes_in_v2), bit_width};
  const std::string_view sized = max_level > 0 ? TakePlainValue(rest_, {}) : "";
  return {sized.substr(std::min<size_t>(4, sized.size())), bit_width};
}

uint64_t PageSplitter::CountRows() const {
  RunReader levels = repetitions_;
  uint64_t rows = 0;
  for (uint64_t i = 0; i < left_ && levels.ok(); ++i) rows += levels.Next() == 0 ? 1 : 0;
  return rows;
}

StatusOr<PlainPage> PageSplitter::Next(uint64_t bytes) {
  constexpr uint64_t kMostValues = 1 << 16;
  constexpr char kRunOfOne = 2;
  const auto copy_level = [](RunReader& levels, uint32_t max_level, std::string& out) {
    const uint64_t level = max_level > 0 ? levels.Next() : 0;
    if (max_level > 0) out += {kRunOfOne, static_cast<char>(level)};
    return level;
  };
  const bool is_spread =
      dictionary_ != nullptr && dictionary_->page().bytes().size() > kBytesBetweenForgetting;
  PlainPage small;
  do {
    if (++small.values % kValuesBetweenForgetting == 0 && is_spread) dictionary_->page().Forget();
    small.rows += copy_level(repetitions_, type_.max_repetition, small.repetitions) == 0;
    if (copy_level(definitions_, type_.max_definition, small.definitions) != type_.max_definition) {
      ++small.nulls;
      continue;
    }
    const std::string_view value =
        indices_ ? dictionary_->At(indices_->Next()) : TakePlainValue(rest_, type_);
    if (value.empty() || (indices_ && !indices_->ok())) return DamagedPage("lacks values");
    small.bytes += value;
  } while (--left_ > 0 && small.bytes.size() < bytes && small.values < kMostValues);
  page_->Forget();
  if (dictionary_ != nullptr) dictionary_->page().Forget();
  if (!repetitions_.ok() || !definitions_.ok()) return DamagedPage("lacks levels");
  return small;
}

}  // namespace riomaster::recordio
