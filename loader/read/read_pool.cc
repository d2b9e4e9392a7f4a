#include "loader/read/read_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/text.h"

namespace riomaster {

struct ReadPool::Queue {
  // A chunk's decoded size is only known afterwards. So once the budget is used, a read waits until
  // it is needed.
  std::deque<std::weak_ptr<Read>>::iterator NextToRead() {
    if (arena->has_room()) return reads.begin();
    if (awaited == nullptr) return reads.end();
    return std::ranges::find(reads, awaited, [](const auto& read) { return read.lock().get(); });
  }

  void Work() {
    Thread thread{[this] { return stopped.load(); }};
    std::unique_lock lock(mutex);
    while (true) {
      auto next = reads.end();
      ++idle;
      work.wait(lock, [&] { return stopped || (next = NextToRead()) != reads.end(); });
      --idle;
      if (stopped) return;
      std::shared_ptr<Read> read = next->lock();
      reads.erase(next);
      if (!read) continue;
      lock.unlock();
      read->status = read->work(thread);
      lock.lock();
      read->done = true;
      done.notify_all();
      lock.unlock();
      read.reset();
      lock.lock();
    }
  }

  const std::shared_ptr<Arena> arena;
  std::mutex mutex;
  std::condition_variable work;
  std::condition_variable done;
  std::deque<std::weak_ptr<Read>> reads;
  const Read* awaited = nullptr;
  size_t idle = 0;
  std::atomic<bool> stopped = false;
};

ReadPool::ReadPool(const ClientOptions& options, std::shared_ptr<Arena> arena)
    : options_(options), queue_(new Queue{std::move(arena)}) {}

ReadPool::~ReadPool() {
  const std::lock_guard lock(queue_->mutex);
  queue_->stopped = true;
  queue_->work.notify_all();
}

void ReadPool::Add(const std::shared_ptr<Read>& read, size_t most_threads) {
  const std::lock_guard lock(queue_->mutex);
  queue_->reads.emplace_back(read);
  queue_->work.notify_one();
  if (queue_->reads.size() > queue_->idle && threads_.size() < most_threads)
    threads_.emplace_back([queue = queue_] { queue->Work(); });
}

bool ReadPool::IsDone(const Read& read) const {
  const std::lock_guard lock(queue_->mutex);
  return read.done;
}

Status ReadPool::Await(const Read& read, const std::string& path) {
  using Clock = std::chrono::steady_clock;
  std::unique_lock lock(queue_->mutex);
  if (read.done) return read.status;
  const Clock::time_point since = Clock::now();
  const auto late = [&] {
    return options_.read_timeout && Clock::now() - since > *options_.read_timeout;
  };
  queue_->awaited = &read;
  queue_->work.notify_all();
  const Status waited = riomaster::Await(queue_->done, lock, options_.interrupted,
                                         [&] { return read.done || late(); });
  queue_->awaited = nullptr;
  RIO_RETURN_IF_ERROR(waited);
  if (read.done) return read.status;
  return absl::DeadlineExceededError(fmt::format("{}: a read has timed out after {}",
                                                 options_.path_map.Apply(path),
                                                 FormatDuration(*options_.read_timeout)));
}

}  // namespace riomaster
