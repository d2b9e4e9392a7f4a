#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "riomaster/messages.h"

namespace riomaster {

// A lease in a client's hands, shared by its threads.
class Holding {
 public:
  Holding(Task leased, uint64_t leased_pass)
      : task(std::move(leased)), pass(leased_pass), unbegun(static_cast<int64_t>(task.records)) {}

  // Call it before `consumed` passes the damage.
  void AddSkip(SkipReport skip);
  // What the master has yet to hear.
  LeaseProgress Progress() const;
  void Acknowledge(const LeaseProgress& progress);

  // The consumer has come to this lease, and is about to begin its first `records`.
  void Announce(uint64_t records) { announced_ = static_cast<int64_t>(records); }
  bool taken() const { return announced_ >= 0; }
  // If the lease is handed back before it moves on, what is in hand has failed for this reason.
  void Blame(std::string reason);
  std::optional<std::string> Failure() const;

  // Begins up to `wanted` more positions, and returns how many.
  uint64_t Begin(uint64_t wanted);
  // Gives up the positions from `keep` on that are not begun. Returns whether there were any.
  bool GiveUpTail(uint64_t keep);
  void AllowGivingUp(bool allowed);
  // How many records are left to it.
  uint64_t records() const;
  // Until the master has heard of it, finishing the lease would finish its tail too.
  std::optional<LeaseTail> UnreportedTail() const;
  void Acknowledge(const LeaseTail& tail);

  const Task task;  // As it was granted.
  const uint64_t pass;
  std::atomic<int64_t> unbegun;  // It may go below 0.
  std::atomic<uint64_t> consumed = 0;
  std::atomic<bool> stale = false;

 private:
  uint64_t Reached() const;  // Needs the lock.

  std::atomic<int64_t> announced_ = -1;
  mutable std::mutex mutex_;
  std::optional<std::pair<uint64_t, std::string>> blame_;  // With what was reached then.
  std::vector<SkipReport> skips_;                          // Ascending.
  uint64_t records_ = task.records;
  uint64_t reported_records_ = task.records;
  bool may_give_up_ = true;
};

}  // namespace riomaster
