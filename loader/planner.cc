#include "loader/planner.h"

#include <algorithm>

namespace riomaster {
namespace {

// The first window is small, so that the first batch comes soon.
constexpr uint64_t kChunksOfFirstWindow = 512;
constexpr uint64_t kChunksOfAWindow = 8192;
constexpr size_t kMaxRangesOfAWindow = 16384;
constexpr size_t kMaxRangesOfARequest = 4096;

void AddPieces(Task task, std::vector<Piece>& pieces) {
  TaskRun run{task.id, task.position, task.position};
  for (recordio::Span& span : task.spans) {
    const uint64_t skip = std::exchange(task.skip, 0);
    run = {task.id, run.end, std::min(task.position + task.records, run.end + span.records - skip)};
    pieces.push_back({std::move(span), skip, run});
  }
}

}  // namespace

struct Planner::Work {
  void Run() {
    const Cut& cut = state.cuts.back();
    const DatasetIdentity& dataset = state.base.dataset;
    const uint64_t chunk_records =
        std::max<uint64_t>(1, dataset.records / std::max<uint64_t>(1, dataset.chunks));
    const uint64_t own_lanes = cut.lanes / options.ranks;
    uint64_t row = cut.consumed / cut.lanes;
    uint64_t chunks = kChunksOfFirstWindow;
    do {
      StatusOr<Window> window = Fetch({row, row + 1 + chunks * chunk_records / own_lanes});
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
    } while (!stopped && (!failure.ok() || row * cut.lanes < lanes.positions()));
  }

  StatusOr<Window> Fetch(riomaster::Run rows) {
    std::vector<Range> ranges;
    std::vector<size_t> lane_of;
    const uint64_t own_lanes = state.cuts.back().lanes / options.ranks;
    // After many cuts, a lane may consist of very short ranges.
    for (bool fits = false; !fits; rows.end = fits ? rows.end : rows.begin + rows.size() / 2) {
      ranges.clear();
      lane_of.clear();
      for (uint64_t lane = 0; lane < own_lanes; ++lane) {
        lanes.VisitRows(options.rank + lane * options.ranks, rows, [&](riomaster::Run run) {
          ranges.push_back({run.begin, run.end});
        });
        lane_of.resize(ranges.size(), lane);
      }
      fits = ranges.size() <= kMaxRangesOfAWindow || rows.size() == 1;
    }
    Window window{std::vector<std::vector<Piece>>(own_lanes), rows.end};
    size_t next = 0;
    do {
      const auto first = ranges.begin() + static_cast<ptrdiff_t>(next);
      const std::vector<Range> asked(
          first,
          first + static_cast<ptrdiff_t>(std::min(kMaxRangesOfARequest, ranges.size() - next)));
      RIO_ASSIGN_OR_RETURN(
          LocateRecordsReply reply,
          source->Locate(state.base, asked, options.read_only, [this] { return stopped.load(); }));
      if (reply.tasks.empty() && !asked.empty())
        return absl::InternalError("the master has located no records");
      for (Task& task : reply.tasks) {
        ranges.at(next).begin += task.records;
        AddPieces(std::move(task), window.lanes[lane_of[next]]);
        if (ranges[next].begin == ranges[next].end) ++next;
      }
    } while (next < ranges.size());
    return window;
  }

  const std::shared_ptr<Source> source;
  const LoaderState state;
  const Lanes lanes;
  const LaneLoaderOptions options;

  std::mutex mutex;
  std::condition_variable wake;
  std::optional<Window> ready;
  Status failure;
  std::atomic<bool> stopped = false;
};

Planner::Planner(std::shared_ptr<Source> source, const LoaderState& state, uint64_t records,
                 const LaneLoaderOptions& options)
    : work_(new Work{std::move(source), state,
                     Lanes(state.base.order, state.base.pass, records, state.cuts), options}),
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
