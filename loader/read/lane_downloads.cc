#include "loader/read/lane_downloads.h"

#include <algorithm>

#include "client/meter.h"
#include "io/retry_budget.h"
#include "recordio/span_file.h"
#include "recordio/traits.h"

namespace riomaster {
namespace {

constexpr uint64_t kDownloadBytesOfALane = uint64_t{32} << 20;
constexpr uint64_t kMaxJoinedBytes = uint64_t{2} << 20;
constexpr size_t kMaxFootersKnown = 512;
constexpr size_t kMaxChecksKnown = 4096;

}  // namespace

bool LaneDownloads::IsRemote(const recordio::Span& span) {
  if (!IsUrl(client_.path_map.Apply(span.path))) return false;
  const RetryScope retries({.cache = client_.cache});
  const recordio::Span mapped = client_.path_map.Apply(std::vector{span})[0];
  if (recordio::NeedsFetching(mapped)) return true;
  if (checks_.size() == kMaxChecksKnown) checks_.clear();
  if (!checks_.contains(span.path)) checks_[span.path] = recordio::CheckAhead(mapped);
  return false;
}

uint64_t LaneDownloads::ahead_bytes() const {
  return std::min(kDownloadBytesOfALane, bytes_ / lanes_);
}

void LaneDownloads::JoinNeighbours(std::deque<Piece>& pieces, size_t first,
                                   const recordio::RowReader* rows) const {
  std::vector<Piece*> whole;
  std::vector<recordio::Span> spans;
  uint64_t room = std::min(kMaxJoinedBytes, ahead_bytes());
  for (size_t i = first; i < pieces.size(); ++i) {
    Piece& piece = pieces[i];
    if (!piece.SharesTask(pieces[first]) || piece.span->length > room) break;
    if (piece.neighbours && piece.neighbours->download) break;
    piece.download = nullptr;
    // Another lane has the rest of it, and may have it in memory.
    if (piece.run.size() < piece.span->records) continue;
    room -= piece.span->length;
    whole.push_back(&piece);
    spans.push_back(*piece.span);
  }
  if (whole.size() < 2) return;
  const RetryScope retries(
      {.retry_for = client_.retry_for, .counts = client_.meter->reads(), .cache = client_.cache});
  const auto downloads = recordio::DownloadSpans(client_.path_map.Apply(spans), rows);
  for (size_t i = 0; i < whole.size(); ++i) whole[i]->download = downloads[i];
}

std::vector<std::shared_ptr<Download>> LaneDownloads::Start(const recordio::Span& span,
                                                            std::shared_ptr<Download> joined,
                                                            const recordio::RowReader* rows) {
  const RetryScope retries(
      {.retry_for = client_.retry_for, .counts = client_.meter->reads(), .cache = client_.cache});
  const std::vector<recordio::Span> mapped = client_.path_map.Apply(std::vector{span});
  if (!joined) joined = recordio::DownloadSpans(mapped, rows)[0];
  if (!joined) return {};
  if (with_footer_.size() == kMaxFootersKnown) with_footer_.clear();
  if (!recordio::TraitsOf(span.format).columnar || !with_footer_.insert(span.path).second)
    return {joined};
  return {joined, recordio::DownloadFooter(mapped[0], *joined)};
}

}  // namespace riomaster
