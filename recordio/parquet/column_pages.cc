#include "recordio/parquet/column_pages.h"

#include <fmt/format.h>

#include <algorithm>

namespace riomaster::recordio {
namespace {

constexpr uint64_t kBytesOfRowsAtOnce = uint64_t{8} << 20;
// If all of a column's lists or repeated values come to less, no batch of them is too large.
constexpr uint64_t kHarmlessBytes = uint64_t{64} << 20;
// With a larger value in a dictionary, batches that allow for it in each row would be too short.
constexpr uint64_t kLargestUsualValue = uint64_t{64} << 10;

}  // namespace

ColumnPages::ColumnPages(const File& file, const ColumnChunk& chunk, const ColumnType& type,
                         Limits limits)
    : chunk_(chunk),
      type_(type),
      limits_{limits.split_bytes, limits.piece_bytes,
              std::max(limits.split_bytes, limits.whole_bytes)},
      stream_end_(std::max(chunk.offset, std::min(chunk.offset + chunk.length, file.size()))),
      stream_(file, chunk.offset, stream_end_ - chunk.offset),
      values_left_(chunk.values) {}

bool ColumnPages::has_more() const {
  return splitter_ || (values_left_ > 0 && stream_.offset() < stream_end_);
}

StatusOr<size_t> ColumnPages::Read(size_t size, char* out) {
  size_t done = 0;
  while (done < size && (position_ < end_ || has_more())) {
    if (position_ == end_) {
      RIO_RETURN_IF_ERROR(Advance());
      continue;
    }
    Page& page = pages_[next_page_];
    const size_t copied = page.bytes.copy(out + done, size - done, position_ - page.begin);
    done += copied;
    position_ += copied;
    if (position_ < page.end) break;
    std::string().swap(page.bytes);
    ++next_page_;
  }
  return done;
}

StatusOr<uint64_t> ColumnPages::RowsAtOnce(uint64_t rows, uint64_t buffered) {
  for (; next_page_ > 0 && pages_.front().end + buffered < position_; --next_page_)
    pages_.pop_front();
  if (type_.value_bytes && !has_long_lists()) return rows;
  for (uint64_t i = 0, rows_ahead = 0; rows_ahead < rows; ++i) {
    while (i == pages_.size() && has_more()) RIO_RETURN_IF_ERROR(Advance());
    if (i == pages_.size()) break;
    rows = std::min(rows, 1 + kBytesOfRowsAtOnce / (1 + pages_[i].row_bytes));
    if (i >= next_page_ && pages_[i].begin >= position_) rows_ahead += pages_[i].rows;
  }
  return rows;
}

Status ColumnPages::Advance() {
  if (splitter_) {
    RIO_ASSIGN_OR_RETURN(const PlainPage small, splitter_->Next(limits_.piece_bytes));
    Add(small.Encode(), small.rows, small.bytes.size());
    if (splitter_->at_end()) splitter_.reset();
    return {};
  }
  RIO_ASSIGN_OR_RETURN(const PageHeader header, PeekPageHeader(stream_));
  if (header.header_bytes + header.stored_bytes > stream_end_ - stream_.offset())
    return DamagedPage("reaches past its column");
  if (header.is_data()) values_left_ -= std::min(values_left_, header.values);
  const bool is_split = IsLarge(header) && header.values > 0 && CanUnpack(chunk_.codec);
  if (is_split && header.type == PageHeader::kDictionary) return KeepDictionary(header);
  const PageDictionary* dictionary = dictionary_ ? &*dictionary_ : nullptr;
  const bool needs_dictionary = dictionary_ && header.has_indices();
  if ((is_split || needs_dictionary) && PageSplitter::CanSplit(header, type_, dictionary)) {
    RIO_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> page, Unpack(header));
    if (header.values > 0) splitter_.emplace(std::move(page), header, type_, dictionary);
    return {};
  }
  if (!needs_dictionary) return PassOn(header);
  if (header.repetition_encoding != PageHeader::kBits &&
      header.definition_encoding != PageHeader::kBits)
    return DamagedPage("has levels in an unknown encoding");
  return absl::InvalidArgumentError(
      "a column with a large dictionary has levels in an obsolete encoding: write the file anew");
}

bool ColumnPages::IsLarge(const PageHeader& header) const {
  return std::max(header.stored_bytes, header.unpacked_bytes) > limits_.split_bytes;
}

bool ColumnPages::has_long_lists() const {
  return type_.max_repetition > 0 &&
         std::max(chunk_.unpacked_bytes, 8 * chunk_.values) > kHarmlessBytes;
}

// Whether it is worth unpacking twice: a dictionary for its largest value, and lists for their
// rows.
bool ColumnPages::NeedsALook(const PageHeader& header) const {
  if (!CanUnpack(chunk_.codec) || IsLarge(header)) return false;
  if (header.is_data()) return has_long_lists() && header.repetition_encoding == PageHeader::kRuns;
  return header.type == PageHeader::kDictionary && !type_.value_bytes &&
         chunk_.values > header.values + kHarmlessBytes / (1 + header.unpacked_bytes);
}

Status ColumnPages::PassOn(const PageHeader& header) {
  if (header.unpacked_bytes > limits_.whole_bytes) {
    if (header.unpacked_bytes > chunk_.unpacked_bytes)
      return DamagedPage("claims more bytes than its column");
    return absl::InvalidArgumentError(fmt::format(
        "a page of {} MiB has a codec or an encoding that can only be read whole. Give four times "
        "that as memory, or write the file with snappy or zstd, and the default encoding",
        (header.unpacked_bytes >> 20) + 1));
  }
  std::string bytes(header.header_bytes + header.stored_bytes, '\0');
  uint64_t rows = header.is_data() ? header.values : 0;
  if (NeedsALook(header)) {
    RIO_ASSIGN_OR_RETURN(const std::string_view stored, stream_.Peek(bytes.size()));
    stored.copy(bytes.data(), bytes.size());
    if (header.is_data()) {
      RIO_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> page, Unpack(header));
      rows = PageSplitter(std::move(page), header, type_, nullptr).CountRows();
    } else {
      RIO_RETURN_IF_ERROR(KeepDictionary(header));
      if (dictionary_->largest() > kLargestUsualValue) return {};
      largest_in_dictionary_ = std::exchange(dictionary_, std::nullopt)->largest();
    }
  } else {
    RIO_RETURN_IF_ERROR(stream_.ReadInto(bytes.data(), bytes.size()).status());
  }
  const uint64_t value_bytes =
      type_.value_bytes.value_or(header.has_indices() ? largest_in_dictionary_ : 0);
  Add(std::move(bytes), rows,
      header.is_data() ? std::max(header.unpacked_bytes, header.values * value_bytes) : 0);
  return {};
}

void ColumnPages::Add(std::string bytes, uint64_t rows, uint64_t decoded_bytes) {
  const uint64_t begin = std::exchange(end_, end_ + bytes.size());
  pages_.push_back(
      {std::move(bytes), begin, end_, rows, decoded_bytes / std::max<uint64_t>(1, rows)});
}

StatusOr<std::unique_ptr<Scratch>> ColumnPages::Unpack(const PageHeader& header) {
  const uint64_t size = header.unpacked_bytes;
  std::unique_ptr<Scratch> page =
      IsLarge(header) ? Scratch::Create(size, Scratch::kOnDisk) : nullptr;
  if (!page && size <= limits_.whole_bytes) page = Scratch::Create(size, Scratch::kInMemory);
  if (!page) {
    return absl::InvalidArgumentError(fmt::format(
        "a page of {} MiB is unpacked under TMPDIR, which cannot take it. Set TMPDIR to a folder "
        "on a local disk with room, or give four times the page as memory",
        (size >> 20) + 1));
  }
  RIO_RETURN_IF_ERROR(UnpackPage(stream_, header, chunk_.codec, *page));
  return page;
}

Status ColumnPages::KeepDictionary(const PageHeader& header) {
  RIO_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> page, Unpack(header));
  RIO_ASSIGN_OR_RETURN(dictionary_, PageDictionary::Of(std::move(page), header.values, type_));
  return {};
}

}  // namespace riomaster::recordio
