#include "recordio/slice_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "recordio/format.h"
#include "recordio/row_reader.h"
#include "recordio/span_file.h"
#include "recordio/version.h"

namespace riomaster::recordio {
namespace {

constexpr size_t kMaxFilesRemembered = 4096;
constexpr size_t kMaxSpansAhead = 1024;

// Keeps `count` of the block's positions, after the first `skip`.
void Crop(Block& block, uint64_t skip, uint64_t count) {
  if (block.lost > 0) {
    block.lost = count;
    return;
  }
  const auto crop = [&](auto& values) {
    values.resize(skip + count);
    values.erase(values.begin(), values.begin() + static_cast<ptrdiff_t>(skip));
  };
  crop(block.records);
  if (block.order.empty()) {
    block.first_index += skip;
  } else {
    crop(block.order);
  }
}

Status Mismatch(const Span& span) { return RecordsAreGone(span.offset, span.records); }

}  // namespace

std::vector<uint32_t> ShuffledOrder(uint64_t shuffle_key, uint32_t records) {
  std::vector<uint32_t> order(records);
  std::iota(order.begin(), order.end(), 0);
  for (uint32_t i = 1; i < records; ++i)
    std::swap(order[i], order[HashMix(shuffle_key, i) % (i + 1)]);
  return order;
}

SliceReader::SliceReader(std::shared_ptr<const RowReader> rows, uint64_t ahead_bytes)
    : rows_(std::move(rows)), ahead_bytes_(ahead_bytes) {}
SliceReader::~SliceReader() = default;

Status SliceReader::Start(std::vector<Span> spans, uint64_t skip, uint64_t records) {
  left_ = 0;
  decoder_.reset();
  DropDownloads();
  uint64_t total = 0;
  for (const Span& span : spans) total += span.records;
  if (skip > total || records > total - skip) {
    return absl::InvalidArgumentError(fmt::format(
        "skip ({}) and records ({}) reach past the {} records of the spans", skip, records, total));
  }
  spans_ = std::move(spans);
  span_ = 0;
  span_done_ = 0;
  skip_ = skip;
  left_ = records;
  return {};
}

void SliceReader::SkipWholeSpans() {
  while (span().records - span_done_ <= skip_) {
    skip_ -= span().records - span_done_;
    if (span_ < downloads_.size()) downloads_[span_].reset();
    ++span_;
    span_done_ = 0;
    decoder_.reset();
  }
}

std::string SliceReader::NextPath() {
  if (left_ == 0) return "";
  SkipWholeSpans();
  return span().path;
}

StatusOr<bool> SliceReader::Next(Block& block) {
  while (left_ > 0) {
    SkipWholeSpans();
    last_position_ = span_done_ + skip_;
    last_left_ = left_;
    if (span().format == kIndicesFormat) return ListIndices(block);
    if (!decoder_) RIO_RETURN_IF_ERROR(OpenSpan());
    Status status = span().shuffle_key ? DecodeShuffled(block) : Decode(block);
    // Afterwards, since the file may be overwritten while it is open.
    if (Status foreign = CheckVersion(); !foreign.ok()) status = foreign;
    if (absl::IsDataLoss(status)) {
      block.Lose(span().records - span_done_, status);
    } else if (!status.ok()) {
      Retry();
      return WithContext(span().path, status);
    }
    block.damage = WithContext(span().path, block.damage);
    block.first_index = span().first_record + span_done_;

    const uint64_t decoded = std::min(block.positions(), span().records - span_done_);
    const uint64_t skipped = std::min(skip_, decoded);
    const uint64_t count = std::min(left_, decoded - skipped);
    span_done_ += decoded;
    skip_ -= skipped;
    left_ -= count;
    if (count == 0) continue;
    Crop(block, skipped, count);
    if (left_ == 0) DropDownloads();
    return true;
  }
  return false;
}

bool SliceReader::ListIndices(Block& block) {
  constexpr uint64_t kIndicesOfABlock = 4096;
  constexpr size_t kMostDigits = 20;
  const uint64_t count = std::min({left_, span().records - last_position_, kIndicesOfABlock});
  block.Clear();
  block.first_index = span().first_record + last_position_;
  char* at = block.bytes.Reserve(count * kMostDigits);
  for (uint64_t i = 0; i < count; ++i) {
    const char* begin = std::exchange(at, fmt::format_to(at, "{}", block.first_index + i));
    block.records.emplace_back(begin, at);
  }
  span_done_ = last_position_ + count;
  skip_ = 0;
  left_ -= count;
  return true;
}

uint64_t SliceReader::held_bytes() const { return decoder_ ? decoder_->held_bytes() : 0; }

void SliceReader::Retry() {
  span_done_ = 0;
  skip_ = last_position_;
  left_ = last_left_;
  decoder_.reset();
  DropDownloads();
  file_.reset();
  checked_.clear();
}

void SliceReader::AcceptVersion(const std::string& version) { accepted_[span().path] = version; }

void SliceReader::LoseRestOfSpan(Block& block, Status why) {
  block.Lose(std::min(left_, span().records - last_position_), std::move(why));
  span_done_ = span().records;
  skip_ = 0;
  left_ -= block.lost;
}

Status SliceReader::CheckVersion() {
  if (IsUrl(span().path)) return file_->fault();
  if (!span().version) return {};
  const std::string& version = *span().version;
  const std::pair state(version + span().path, file_->ChangedNs());
  if (checked_.contains(state)) return {};
  const uint64_t size = SizeOfVersion(version);
  const auto [samples, error] = SampleFile(*file_, size);
  const std::string found = VersionOf(size, samples);
  if (const auto other = accepted_.find(span().path);
      found == version || (other != accepted_.end() && other->second == found)) {
    if (checked_.size() == kMaxFilesRemembered) checked_.clear();
    checked_.insert(state);
    return {};
  }
  found_version_ = found;
  if (file_->size() < size) {
    return absl::UnavailableError(fmt::format(
        "the file has shrunk: it has {} of the {} bytes that were indexed", file_->size(), size));
  }
  return error.ok() ? absl::UnavailableError("its bytes are not those of the file that was indexed")
                    : error;
}

Status SliceReader::OpenSpan() {
  found_version_.reset();
  RIO_ASSIGN_OR_RETURN(const Format* format, FormatNamed(span().format));
  RIO_RETURN_IF_ERROR(WithContext(span().path, CheckRowReader(*format, rows_.get())));
  const uint64_t end = span().offset + span().length;
  const bool remote = IsUrl(span().path);
  if (remote || !file_ || file_->path() != span().path || file_->size() < end) {
    RIO_ASSIGN_OR_RETURN(file_, OpenFileOf(span()));
  }
  if (remote) {
    DownloadAhead();
    if (span_ < downloads_.size()) file_->ReadFrom(downloads_[span_]);
    for (const std::shared_ptr<Download>& download : lent_) file_->ReadFrom(download);
    if (format->traits().walked) file_->WillRead(span().offset, span().length, ahead_bytes_);
  }
  DecodeRange range{.variant = span().variant.value_or(""),
                    .offset = span().offset,
                    .length = span().length,
                    .first_record = span().first_record,
                    .records = span().records,
                    .one_block = span().shuffle_key.has_value(),
                    .rows = rows_.get(),
                    .ahead_bytes = ahead_bytes_,
                    .most_shuffled_bytes = most_shuffled_bytes_};
  if (const auto& checksums = span().checksums)
    range.checksums.assign(checksums->begin(), checksums->end());
  if (span().shuffle_key) range.block_bytes = 2 * std::min(span().length, 2 * kMaxChunkBytes);
  decoder_ = format->NewDecoder(*file_, range);
  return {};
}

// Starts on the slice's next spans together, so that they cost one wait and few requests.
void SliceReader::DownloadAhead() {
  if (span_ < downloads_.size()) return;
  std::vector<Span> ahead;
  uint64_t bytes = 0;
  uint64_t records = 0;
  for (size_t i = span_; i < spans_.size() && records < skip_ + left_; ++i) {
    if (ahead.size() == kMaxSpansAhead || spans_[i].length > ahead_bytes_ - bytes) break;
    ahead.push_back(spans_[i]);
    bytes += spans_[i].length;
    records += spans_[i].records;
  }
  if (ahead.size() < 2) return;
  downloads_.resize(span_);
  std::ranges::move(DownloadSpans(ahead, rows_.get()), std::back_inserter(downloads_));
}

void SliceReader::DropDownloads() {
  downloads_.clear();
  lent_.clear();
  if (file_) file_->ReadNothingAhead();
}

Status SliceReader::Decode(Block& block) {
  do {
    block.Clear();
    RIO_ASSIGN_OR_RETURN(const bool more, decoder_->Next(block));
    if (!more) return Mismatch(span());
  } while (block.positions() == 0);
  return {};
}

Status SliceReader::DecodeShuffled(Block& block) {
  RIO_RETURN_IF_ERROR(Decode(block));
  if (block.records.size() != span().records) {
    // Part of a chunk cannot be put in order. What follows the part says why it is only a part.
    if (block.lost == 0) RIO_RETURN_IF_ERROR(Decode(block));
    return block.lost > 0 ? block.damage : Mismatch(span());
  }
  block.order = ShuffledOrder(span().shuffle_key.value_or(0), block.records.size());
  const std::vector<std::string_view> in_file_order = block.records;
  for (size_t i = 0; i < block.order.size(); ++i) block.records[i] = in_file_order[block.order[i]];
  return {};
}

}  // namespace riomaster::recordio
