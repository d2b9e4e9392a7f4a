#include "loader/read/planner.h"

#include <algorithm>
#include <map>
#include <span>

namespace riomaster {
namespace {

// The first window is small, so that the first batch comes soon.
constexpr uint64_t kChunksOfFirstWindow = 512;
constexpr uint64_t kChunksOfAWindow = 8192;
constexpr uint64_t kMaxPassesOfAWindow = 32;  // Each takes a request.
constexpr size_t kMaxRangesOfAWindow = 16384;
constexpr size_t kMaxRangesOfARequest = 4096;

// A range of a lane, and the tasks that it is found to consist of.
struct Stretch {
  size_t lane;
  uint64_t pass;
  Range range;
  std::vector<Task> tasks;
};

void AddPieces(uint64_t pass, Task task, std::vector<Piece>& pieces) {
  TaskRun run{task.id, task.position, task.position};
  for (recordio::Span& span : task.spans) {
    const uint64_t skip = std::exchange(task.skip, 0);
    run = {task.id, run.end, std::min(task.position + task.records, run.end + span.records - skip)};
    pieces.push_back({std::move(span), skip, pass, run});
  }
}

}  // namespace

struct Planner::Work {
  void Run() {
    const LaneMap& lane_map = *feed.lane_map;
    uint64_t row = std::ranges::min(first_rows);
    uint64_t chunks = kChunksOfFirstWindow;
    do {
      StatusOr<Window> window = Fetch({row, row + RowsFor(chunks)});
      std::unique_lock lock(mutex);
      failure = window.status();
      if (window.ok()) {
        row = window->end_row;
        chunks = kChunksOfAWindow;
        ready = *std::move(window);
      }
      wake.notify_all();
      if (!failure.ok() && !absl::IsUnavailable(failure)) return;
      if (!failure.ok())
        wake.wait_for(lock, std::chrono::seconds(1), [this] { return stopped.load(); });
      wake.wait(lock, [this] { return stopped || !ready; });
    } while (!stopped && (!failure.ok() || row * lane_map.lanes() < lane_map.size()));
  }

  uint64_t RowsFor(uint64_t chunks) const {
    const DatasetIdentity& dataset = feed.lane_map->start().dataset;
    const uint64_t chunk_records =
        std::max<uint64_t>(1, dataset.records / std::max<uint64_t>(1, dataset.chunks));
    const auto own_chunks = static_cast<uint64_t>(static_cast<double>(chunks) * feed.share) + 1;
    return 1 + std::min(own_chunks * chunk_records / first_rows.size(),
                        kMaxPassesOfAWindow * dataset.records / feed.lane_map->lanes());
  }

  std::vector<Stretch> StretchesOf(riomaster::Run rows) const {
    std::vector<Stretch> stretches;
    for (size_t lane = 0; lane < first_rows.size(); ++lane) {
      feed.lane_map->VisitRows(options.rank + lane * options.ranks,
                               {std::max(rows.begin, first_rows[lane]), rows.end},
                               [&](uint64_t pass, riomaster::Run run) {
                                 stretches.push_back({lane, pass, {run.begin, run.end}});
                               });
    }
    return stretches;
  }

  Status Locate(const Checkpoint& base, std::span<Stretch* const> stretches) {
    do {
      std::vector<Range> asked;
      for (const Stretch* next : stretches.first(std::min(kMaxRangesOfARequest, stretches.size())))
        asked.push_back(next->range);
      RIO_ASSIGN_OR_RETURN(
          LocateRecordsReply reply,
          feed.source->Locate(base, asked, options.read_only, [this] { return stopped.load(); }));
      if (reply.tasks.empty() && !asked.empty())
        return absl::InternalError("the master has located no records");
      for (Task& task : reply.tasks) {
        if (stretches.empty())
          return absl::InternalError("the master has located too many records");
        Stretch& stretch = *stretches.front();
        stretch.range.begin += task.records;
        stretch.tasks.push_back(std::move(task));
        if (stretch.range.begin == stretch.range.end) stretches = stretches.subspan(1);
      }
    } while (!stretches.empty());
    return {};
  }

  StatusOr<Window> Fetch(riomaster::Run rows) {
    std::vector<Stretch> stretches = StretchesOf(rows);
    // After many cuts, a lane may consist of very short ranges.
    while (stretches.size() > kMaxRangesOfAWindow && rows.size() > 1) {
      rows.end = rows.begin + rows.size() / 2;
      stretches = StretchesOf(rows);
    }
    std::map<uint64_t, std::vector<Stretch*>> by_pass;
    for (Stretch& stretch : stretches) by_pass[stretch.pass].push_back(&stretch);
    if (by_pass.empty()) RIO_RETURN_IF_ERROR(Locate(feed.lane_map->start(), {}));
    for (const auto& [pass, of_pass] : by_pass)
      RIO_RETURN_IF_ERROR(Locate(feed.lane_map->BaseOf(pass), of_pass));

    Window window{std::vector<std::vector<Piece>>(first_rows.size()), rows.end};
    for (Stretch& stretch : stretches) {
      for (Task& task : stretch.tasks)
        AddPieces(stretch.pass, std::move(task), window.lanes[stretch.lane]);
    }
    return window;
  }

  const Feed feed;
  const std::vector<uint64_t> first_rows;
  const LaneLoaderOptions options;

  std::mutex mutex;
  std::condition_variable wake;
  std::optional<Window> ready;
  Status failure;
  std::atomic<bool> stopped = false;
};

Planner::Planner(const Feed& feed, std::vector<uint64_t> first_rows,
                 const LaneLoaderOptions& options)
    : work_(new Work{feed, std::move(first_rows), options}),
      thread_([work = work_] { work->Run(); }) {}

Planner::~Planner() {
  const std::lock_guard lock(work_->mutex);
  work_->stopped = true;
  work_->wake.notify_all();
}

std::optional<Window> Planner::TryNext() {
  const std::lock_guard lock(work_->mutex);
  if (work_->ready) work_->wake.notify_all();
  return std::exchange(work_->ready, std::nullopt);
}

StatusOr<Window> Planner::Next(const ClientOptions& options) {
  const auto give_up = std::chrono::steady_clock::now() + options.retry_for;
  std::unique_lock lock(work_->mutex);
  const Status& failure = work_->failure;
  RIO_RETURN_IF_ERROR(Await(work_->wake, lock, options.interrupted, [&] {
    return work_->ready || (!failure.ok() && (!absl::IsUnavailable(failure) ||
                                              std::chrono::steady_clock::now() >= give_up));
  }));
  if (!work_->ready) return failure;
  work_->wake.notify_all();
  return *std::exchange(work_->ready, std::nullopt);
}

}  // namespace riomaster
