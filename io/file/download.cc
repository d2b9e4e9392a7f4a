#include "io/file/download.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "base/per_process.h"
#include "io/cache/object_copy.h"
#include "io/cache/scratch.h"
#include "io/retry_budget.h"

namespace riomaster {

struct Download::Work {
  void Fetch() {
    if (cancelled) return;
    const RetryScope retries({retry_for, [this] { return cancelled.load(); },
                              [this](const std::string& text) {
                                const std::lock_guard lock(mutex);
                                warning = text;
                                wake.notify_all();
                              },
                              counts, cache, refresh, adds_to_cache});
    Status status = Read();
    const std::lock_guard lock(mutex);
    outcome = std::move(status);
    wake.notify_all();
  }

  // malloc() would keep the memory, for each of the many threads.
  Status Read() {
    if (target == kVersionAlone) return IsReplaced(url, version) ? ObjectIsReplaced() : Status();
    if (target == kCacheAlone) return CopyObject(url, version, begin, end - begin);
    buffer = Scratch::Create(end - begin, Scratch::kInMemory);
    if (!buffer) return absl::UnavailableError("there is no memory for it (see ulimit -v)");
    return ReadObject(url, version, begin, end - begin, buffer->data());
  }

  const std::string url;
  const ObjectVersion version;
  const uint64_t begin;
  const uint64_t end;
  const Target target;
  const std::chrono::milliseconds retry_for = RetryScope::Current().retry_for;
  const std::shared_ptr<ReadCounts> counts = RetryScope::Current().counts;
  const std::shared_ptr<LocalCache> cache = RetryScope::Current().cache;
  const bool refresh = RetryScope::Current().refresh;
  const bool adds_to_cache = RetryScope::Current().adds_to_cache;
  const pid_t process = ::getpid();
  std::unique_ptr<Scratch> buffer;
  std::atomic<bool> cancelled = false;
  std::mutex mutex;
  std::condition_variable wake;
  std::optional<Status> outcome;
  std::string warning;  // For whoever waits.
};

struct Download::Queue {
  void Add(std::shared_ptr<Work> work) {
    const std::lock_guard lock(mutex);
    waiting.push_back(std::move(work));
    wake.notify_one();
    if (waiting.size() <= idle || threads == kMaxStorageRequests) return;
    std::thread(&Queue::Run, this).detach();
    ++threads;
  }

  void Run() {
    constexpr std::chrono::seconds kIdleFor{2};
    std::unique_lock lock(mutex);
    for (++idle; wake.wait_for(lock, kIdleFor, [this] { return !waiting.empty(); }); ++idle) {
      --idle;
      std::shared_ptr<Work> work = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      work->Fetch();
      work.reset();
      lock.lock();
    }
    --idle;
    --threads;
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::deque<std::shared_ptr<Work>> waiting;
  size_t threads = 0;
  size_t idle = 0;
};

Download::Download(std::string url, ObjectVersion version, uint64_t begin, uint64_t end,
                   Target target)
    : work_(new Work{std::move(url), std::move(version), begin, end, target}) {
  PerProcess<Queue>().Add(work_);
}

// Its request ends within kInterruptInterval. Waiting for each of a loader's in turn would add up.
Download::~Download() { work_->cancelled = true; }

bool Download::IsOf(const std::string& url, const ObjectVersion& version) const {
  return url == work_->url && version == work_->version;
}
uint64_t Download::begin() const { return work_->begin; }
uint64_t Download::end() const { return work_->end; }

bool Download::failed() const {
  if (work_->process != ::getpid()) return true;
  const std::lock_guard lock(work_->mutex);
  return work_->outcome && !work_->outcome->ok();
}

bool Download::is_under_way() const {
  if (work_->process != ::getpid()) return false;
  const std::lock_guard lock(work_->mutex);
  return !work_->outcome;
}

StatusOr<const char*> Download::Await() const {
  const RetryBudget& budget = RetryScope::Current();
  Work& work = *work_;
  while (true) {
    std::unique_lock lock(work.mutex);
    RIO_RETURN_IF_ERROR(riomaster::Await(work.wake, lock, budget.interrupted,
                                         [&] { return work.outcome || !work.warning.empty(); }));
    if (work.outcome && !work.outcome->ok()) return *work.outcome;
    if (work.outcome) return work.buffer ? work.buffer->data() : nullptr;
    const std::string warning = std::exchange(work.warning, "");
    lock.unlock();
    if (budget.warn) budget.warn(warning);
  }
}

}  // namespace riomaster
