#include "loader/read/planner.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace riomaster {
namespace {

constexpr size_t kMostPlannerThreads = 8;

}  // namespace

struct Planner::Work {
  struct Plan {
    Windows windows;  // For the thread that has taken it from `due`.
    std::optional<Window> ready;
    Status failure;
  };

  void Run() {
    std::unique_lock lock(mutex);
    while (true) {
      work.wait(lock, [this] { return stopped || !due.empty(); });
      if (stopped) return;
      Plan& plan = *due.front();
      due.pop_front();
      lock.unlock();
      StatusOr<Window> window = plan.windows.Next([this] { return stopped.load(); });
      lock.lock();
      const bool away = absl::IsUnavailable(window.status());
      outage = away ? window.status() : Status();
      if (!away) plan.failure = window.status();
      if (window.ok()) plan.ready = *std::move(window);
      done.notify_all();
      if (!away) continue;
      done.wait_for(lock, std::chrono::seconds(1), [this] { return stopped.load(); });
      due.push_back(&plan);
    }
  }

  std::optional<Window> Take(Plan& plan) {
    if (plan.ready && !plan.windows.at_end()) {
      due.push_back(&plan);
      work.notify_one();
    }
    return std::exchange(plan.ready, std::nullopt);
  }

  std::mutex mutex;
  std::condition_variable work;
  std::condition_variable done;
  std::deque<Plan> plans;
  std::deque<Plan*> due;
  Status outage;  // Of the latest request, for whichever source.
  std::atomic<bool> stopped = false;
};

Planner::Planner(std::vector<Windows> sources) : work_(std::make_shared<Work>()) {
  for (Windows& windows : sources)
    work_->due.push_back(&work_->plans.emplace_back(Work::Plan{std::move(windows)}));
  while (threads_.size() < std::min(sources.size(), kMostPlannerThreads))
    threads_.emplace_back([work = work_] { work->Run(); });
}

Planner::~Planner() {
  const std::lock_guard lock(work_->mutex);
  work_->stopped = true;
  work_->work.notify_all();
  work_->done.notify_all();
}

std::optional<Window> Planner::TryNext(size_t source) {
  const std::lock_guard lock(work_->mutex);
  return work_->Take(work_->plans[source]);
}

StatusOr<Window> Planner::Next(size_t source, const ClientOptions& options) {
  const auto give_up = std::chrono::steady_clock::now() + options.retry_for;
  std::unique_lock lock(work_->mutex);
  Work::Plan& plan = work_->plans[source];
  RIO_RETURN_IF_ERROR(Await(work_->done, lock, options.interrupted, [&] {
    return plan.ready || !plan.failure.ok() ||
           (!work_->outage.ok() && std::chrono::steady_clock::now() >= give_up);
  }));
  if (std::optional<Window> window = work_->Take(plan)) return *std::move(window);
  return plan.failure.ok() ? work_->outage : plan.failure;
}

}  // namespace riomaster
