#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "riomaster/interrupt.h"

namespace riomaster {

class LocalCache;

struct ReadCounts {
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> retries = 0;
};

// How a thread waits for storage. It belongs to the thread, since an open file moves between
// threads, and is read from deep inside decoders and pyarrow. Both functions run on that thread.
struct RetryBudget {
  // How long a request is tried again while it gets no further.
  std::chrono::milliseconds retry_for = std::chrono::seconds(60);
  Interrupted interrupted;
  std::function<void(const std::string&)> warn;  // Told when a request has failed for a while.
  std::shared_ptr<ReadCounts> counts;            // May be null.
  std::shared_ptr<LocalCache> cache;             // For what is read of objects. It may be null.
  bool refresh = false;                          // Whether to fetch again what that has.
  bool adds_to_cache = true;
  // Whether a refusal costs nothing, so that it is not worth seconds of looking for credentials.
  bool is_guess = false;

  void CountBytes(uint64_t bytes) const {
    if (counts) counts->bytes += bytes;
  }
  void CountRetry() const {
    if (counts) ++counts->retries;
  }
};

// For threads that all meet the same outage: passes on one warning in each `period`.
inline std::function<void(const std::string&)> OnceIn(
    std::chrono::milliseconds period, std::function<void(const std::string&)> warn) {
  using Clock = std::chrono::steady_clock;
  return [period, warn = std::move(warn),
          next = std::make_shared<std::atomic<Clock::time_point>>()](const std::string& text) {
    Clock::time_point due = *next;
    if (warn && Clock::now() >= due && next->compare_exchange_strong(due, Clock::now() + period))
      warn(text);
  };
}

// Sets this thread's budget while it lives.
class RetryScope {
 public:
  explicit RetryScope(RetryBudget budget)
      : budget_(std::move(budget)), outer_(std::exchange(innermost_, this)) {}
  RetryScope(const RetryScope&) = delete;
  ~RetryScope() { innermost_ = outer_; }

  static RetryBudget ForAGuess() {
    RetryBudget budget = Current();
    budget.is_guess = true;
    return budget;
  }

  static const RetryBudget& Current() {
    static const auto* const usual = new RetryBudget;
    return innermost_ == nullptr ? *usual : innermost_->budget_;
  }

 private:
  static inline thread_local const RetryScope* innermost_ = nullptr;
  const RetryBudget budget_;
  const RetryScope* const outer_;
};

}  // namespace riomaster
