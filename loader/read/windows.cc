#include "loader/read/windows.h"

#include <algorithm>
#include <map>

namespace riomaster {
namespace {

// The first window is small, so that the first batch comes soon.
constexpr uint64_t kChunksOfFirstWindow = 512;
constexpr uint64_t kChunksOfAWindow = 8192;
constexpr double kLookupsOfAChunk = 1024;     // After many cuts, these bound a window first.
constexpr uint64_t kMaxPassesOfAWindow = 32;  // Each takes a request.
constexpr size_t kMaxRangesOfAWindow = 16384;
constexpr size_t kMaxRangesOfARequest = 4096;

void AddPieces(uint64_t pass, Task task, std::vector<Piece>& pieces) {
  TaskRun run{task.id, task.position, task.position};
  for (recordio::Span& span : task.spans) {
    const uint64_t skip = std::exchange(task.skip, 0);
    run = {task.id, run.end, std::min(task.position + task.records, run.end + span.records - skip)};
    pieces.push_back({std::make_shared<const recordio::Span>(std::move(span)), skip, pass, run});
  }
}

}  // namespace

Windows::Windows(std::shared_ptr<Catalog> catalog, std::shared_ptr<const LaneMap> lanes,
                 std::vector<Start> starts, double share, bool read_only)
    : catalog_(std::move(catalog)),
      lanes_(std::move(lanes)),
      starts_(std::move(starts)),
      share_(share),
      read_only_(read_only),
      row_(std::ranges::min(starts_, {}, &Start::row).row) {}

uint64_t Windows::RowsOfNext() const {
  const DatasetIdentity& dataset = lanes_->start().dataset;
  uint64_t chunk_records =
      std::max<uint64_t>(1, dataset.records / std::max<uint64_t>(1, dataset.chunks));
  if (static_cast<double>(chunk_records) * lanes_->cost() > kLookupsOfAChunk)
    chunk_records = static_cast<uint64_t>(kLookupsOfAChunk / lanes_->cost()) + 1;
  const uint64_t chunks = first_ ? kChunksOfFirstWindow : kChunksOfAWindow;
  const auto own_chunks = static_cast<uint64_t>(static_cast<double>(chunks) * share_) + 1;
  return 1 + std::min(own_chunks * chunk_records / starts_.size(),
                      kMaxPassesOfAWindow * dataset.records / lanes_->lanes());
}

std::vector<Windows::Stretch> Windows::StretchesOf(Run rows) const {
  std::vector<Stretch> stretches;
  for (size_t lane = 0; lane < starts_.size(); ++lane) {
    lanes_->VisitRows(starts_[lane].lane, {std::max(rows.begin, starts_[lane].row), rows.end},
                      [&](uint64_t pass, Run run) {
                        stretches.push_back({lane, pass, {run.begin, run.end}});
                      });
  }
  return stretches;
}

Status Windows::Locate(const Checkpoint& base, std::span<Stretch* const> stretches,
                       const Interrupted& interrupted) {
  do {
    std::vector<Range> asked;
    for (const Stretch* next : stretches.first(std::min(kMaxRangesOfARequest, stretches.size())))
      asked.push_back(next->range);
    RIO_ASSIGN_OR_RETURN(LocateRecordsReply reply,
                         catalog_->Locate(base, asked, read_only_, interrupted));
    if (reply.tasks.empty() && !asked.empty())
      return absl::InternalError("the master has located no records");
    for (Task& task : reply.tasks) {
      if (stretches.empty()) return absl::InternalError("the master has located too many records");
      Stretch& stretch = *stretches.front();
      stretch.range.begin += task.records;
      stretch.tasks.push_back(std::move(task));
      if (stretch.range.begin == stretch.range.end) stretches = stretches.subspan(1);
    }
  } while (!stretches.empty());
  return {};
}

StatusOr<Window> Windows::Next(const Interrupted& interrupted) {
  Run rows{row_, row_ + RowsOfNext()};
  std::vector<Stretch> stretches = StretchesOf(rows);
  // After many cuts, a lane may consist of very short ranges.
  while (stretches.size() > kMaxRangesOfAWindow && rows.size() > 1) {
    rows.end = rows.begin + rows.size() / 2;
    stretches = StretchesOf(rows);
  }
  std::map<uint64_t, std::vector<Stretch*>> by_pass;
  for (Stretch& stretch : stretches) by_pass[stretch.pass].push_back(&stretch);
  if (by_pass.empty()) RIO_RETURN_IF_ERROR(Locate(lanes_->start(), {}, interrupted));
  for (const auto& [pass, of_pass] : by_pass)
    RIO_RETURN_IF_ERROR(Locate(lanes_->BaseOf(pass), of_pass, interrupted));

  Window window{std::vector<std::vector<Piece>>(starts_.size()), rows.end};
  for (Stretch& stretch : stretches) {
    for (Task& task : stretch.tasks)
      AddPieces(stretch.pass, std::move(task), window.lanes[stretch.lane]);
  }
  row_ = rows.end;
  first_ = false;
  return window;
}

}  // namespace riomaster
