#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "riomaster/messages.h"

namespace riomaster {

// A lease in a client's hands, shared by its threads.
class Holding {
 public:
  Holding(Task leased, uint64_t leased_pass) : task(std::move(leased)), pass(leased_pass) {}

  // Call it before `consumed` passes the damage.
  void AddSkip(SkipReport skip) {
    const std::lock_guard lock(mutex_);
    skips_.push_back(std::move(skip));
  }

  // What the master has yet to hear.
  LeaseProgress Progress() const {
    LeaseProgress progress{task.lease, consumed.load(std::memory_order_acquire)};
    const std::lock_guard lock(mutex_);
    progress.skipped = skips_;
    return progress;
  }

  void Acknowledge(const LeaseProgress& progress) {
    if (progress.skipped.empty()) return;
    const std::lock_guard lock(mutex_);
    std::erase_if(skips_, [&](const SkipReport& skip) {
      return skip.position <= progress.skipped.back().position;
    });
  }

  const Task task;
  const uint64_t pass;
  std::atomic<uint64_t> consumed = 0;
  std::atomic<bool> stale = false;

 private:
  mutable std::mutex mutex_;
  std::vector<SkipReport> skips_;  // Ascending.
};

}  // namespace riomaster
