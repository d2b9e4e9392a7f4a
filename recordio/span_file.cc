#include "recordio/span_file.h"

#include <algorithm>
#include <numeric>

#include "base/per_process.h"
#include "base/remembered.h"
#include "io/download.h"
#include "recordio/row_reader.h"
#include "recordio/version.h"

namespace riomaster::recordio {
namespace {

// A chunk's last window ends with the first token of the next.
constexpr uint64_t kWidestTokenBytes = 8;
constexpr uint64_t kMaxDownloadBytes = uint64_t{8} << 20;
constexpr uint64_t kFooterGuessBytes = uint64_t{64} << 10;

// Objects whose samples have been found right, by version and URL.
struct CheckedObjects : Remembered<ObjectVersion, size_t{1} << 18> {};

std::optional<ObjectVersion> KnownVersionOf(const Span& span) {
  if (!IsUrl(span.path) || !span.version) return std::nullopt;
  if (span.etag) return ObjectVersion{SizeOfVersion(*span.version), *span.etag};
  return PerProcess<CheckedObjects>().Find(*span.version + span.path);
}

bool IsFetchedWhole(const Span& span, const RowReader* rows) {
  return !span.streamed && (rows == nullptr || !rows->picks_columns());
}

}  // namespace

StatusOr<File> OpenFileOf(const Span& span) {
  if (const auto known = KnownVersionOf(span)) return File::OpenVersion(span.path, *known);
  RIO_ASSIGN_OR_RETURN(File file, File::Open(span.path));
  if (!IsUrl(span.path) || !span.version) return file;
  const Sampled sampled = SampleFile(file, file.size());
  RIO_RETURN_IF_ERROR(WithContext(span.path, sampled.error));
  if (VersionOf(file.size(), sampled.samples) != *span.version) {
    return Status(kObjectReplaced,
                  span.path + ": its bytes are not those of the file that was indexed");
  }
  const ObjectVersion version{file.size(), file.etag()};
  PerProcess<CheckedObjects>().Put(*span.version + span.path, version);
  return File::OpenVersion(span.path, version);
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
    const std::optional<ObjectVersion> version = KnownVersionOf(first);
    if (!version || reach <= first.offset || reach > version->size) continue;
    if (KindOf(first.format) == Kind::kWindow)
      reach = std::min(version->size, reach + kWidestTokenBytes);
    const auto download = std::make_shared<Download>(first.path, *version, first.offset, reach);
    for (size_t i = begin; i < end; ++i) downloads[order[i]] = download;
  }
  return downloads;
}

std::shared_ptr<Download> DownloadFooter(const Span& span) {
  const std::optional<ObjectVersion> version = KnownVersionOf(span);
  if (!version || version->size == 0) return nullptr;
  const uint64_t begin = version->size - std::min(version->size, kFooterGuessBytes);
  return std::make_shared<Download>(span.path, *version, begin, version->size);
}

}  // namespace riomaster::recordio
