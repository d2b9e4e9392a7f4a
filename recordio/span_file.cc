#include "recordio/span_file.h"

#include <algorithm>
#include <numeric>

#include "base/per_process.h"
#include "base/remembered.h"
#include "io/cache/object_copy.h"
#include "io/turns.h"
#include "recordio/row_reader.h"
#include "recordio/version.h"

namespace riomaster::recordio {
namespace {

constexpr uint64_t kMaxDownloadBytes = uint64_t{8} << 20;
constexpr uint64_t kFooterGuessBytes = uint64_t{64} << 10;

// Objects whose samples have been found right, by version and URL.
struct CheckedObjects : Remembered<ObjectVersion, size_t{1} << 18> {
  Turns turns;
};

// It fetches no more than the samples, since each rank does so for each object.
StatusOr<ObjectVersion> CheckSamples(const std::string& url, const std::string& version) {
  char first = 0;
  RIO_ASSIGN_OR_RETURN(ObjectVersion found, StoreOf(url)->Read(url, {}, 0, 1, &first));
  const File file = File::OpenVersion(url, found);
  for (const size_t end : {size_t{0}, std::tuple_size_v<Samples> - 1}) {
    const auto [offset, length] = PlaceOfSample(end, found.size);
    file.WillRead(offset, length);
  }
  const Sampled sampled = SampleFile(file, found.size);
  RIO_RETURN_IF_ERROR(sampled.error);
  if (VersionOf(found.size, sampled.samples) == version) return found;
  return Status(kObjectReplaced, "its bytes are not those of the file that was indexed");
}

}  // namespace

std::optional<ObjectVersion> KnownVersionOf(const Span& span) {
  if (!IsUrl(span.path) || !span.version) return std::nullopt;
  if (span.etag) return ObjectVersion{SizeOfVersion(*span.version), *span.etag};
  return PerProcess<CheckedObjects>().Find(*span.version + span.path);
}

bool IsFetchedWhole(const Span& span, const RowReader* rows) {
  return !span.streamed &&
         (!TraitsOf(span.format).columnar || rows == nullptr || !rows->picks_columns());
}

std::shared_ptr<Download> DownloadFrom(const Span& first, uint64_t end, Download::Target target) {
  const std::optional<ObjectVersion> version = KnownVersionOf(first);
  if (!version || end <= first.offset || end > version->size) return nullptr;
  if (target == Download::kCacheAlone && version->etag.empty()) return nullptr;
  const Traits traits = TraitsOf(first.format);
  end = std::min(version->size, end + traits.bytes_after_chunk);
  const uint64_t begin = first.offset <= traits.bytes_before_chunks ? 0 : first.offset;
  if (IsCopied(first.path, *version, begin, end - begin)) return nullptr;
  return std::make_shared<Download>(first.path, *version, begin, end, target);
}

bool NeedsFetching(const Span& span) {
  const std::optional<ObjectVersion> version = KnownVersionOf(span);
  const uint64_t end = span.offset + span.length;
  if (!version || span.length == 0 || end > version->size) return IsUrl(span.path);
  const uint64_t size = std::min(span.length, kMaxDownloadBytes);
  return !IsCopied(span.path, *version, end - size, size);
}

std::shared_ptr<Download> CheckAhead(const Span& span) {
  const std::optional<ObjectVersion> version = KnownVersionOf(span);
  if (!version || IsNoted(span.path, *version)) return nullptr;
  return std::make_shared<Download>(span.path, *version, 0, 0, Download::kVersionAlone);
}

StatusOr<File> OpenFileOf(const Span& span) {
  if (!IsUrl(span.path) || !span.version) return File::Open(span.path);
  if (const auto known = KnownVersionOf(span)) return File::OpenVersion(span.path, *known);
  // Many threads may come to a new object at once, and one of them checks it.
  auto& checked = PerProcess<CheckedObjects>();
  RIO_ASSIGN_OR_RETURN(const auto turn, checked.turns.Take(span.path));
  if (const auto known = KnownVersionOf(span)) return File::OpenVersion(span.path, *known);
  const StatusOr<ObjectVersion> version = CheckSamples(span.path, *span.version);
  RIO_RETURN_IF_ERROR(WithContext(span.path, version.status()));
  checked.Put(*span.version + span.path, *version);
  return File::OpenVersion(span.path, *version);
}

std::vector<std::shared_ptr<Download>> DownloadSpans(const std::vector<Span>& spans,
                                                     const RowReader* rows) {
  std::vector<size_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::tie(spans[i].path, spans[i].offset); });
  std::vector<std::shared_ptr<Download>> downloads(spans.size());
  for (size_t begin = 0, end = 0; begin < order.size(); begin = std::max(end, begin + 1)) {
    const Span& first = spans[order[begin]];
    uint64_t reach = first.offset;
    for (end = begin; end < order.size(); ++end) {
      const Span& span = spans[order[end]];
      if (span.path != first.path || span.offset != reach || !IsFetchedWhole(span, rows) ||
          span.length > kMaxDownloadBytes - (reach - first.offset))
        break;
      reach += span.length;
    }
    const auto download = DownloadFrom(first, reach, Download::kMemory);
    for (size_t i = begin; i < end; ++i) downloads[order[i]] = download;
  }
  return downloads;
}

std::shared_ptr<Download> DownloadFooter(const Span& span, const Download& rows) {
  const std::optional<ObjectVersion> version = KnownVersionOf(span);
  if (!version || version->size == 0) return nullptr;
  uint64_t begin = version->size - std::min(version->size, kFooterGuessBytes);
  if (rows.begin() <= begin) begin = std::max(begin, rows.end());
  if (begin == version->size) return nullptr;
  return std::make_shared<Download>(span.path, *version, begin, version->size);
}

}  // namespace riomaster::recordio
