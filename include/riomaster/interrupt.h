#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "riomaster/status.h"

namespace riomaster {

// Asked about every kInterruptInterval during a wait. True ends the wait with a Cancelled error.
using Interrupted = std::function<bool()>;
inline constexpr std::chrono::milliseconds kInterruptInterval{20};

inline Status Check(const Interrupted& interrupted) {
  return interrupted && interrupted() ? absl::CancelledError("interrupted") : Status();
}

inline Status Sleep(std::chrono::milliseconds duration, const Interrupted& interrupted) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + duration;
  do {
    RIO_RETURN_IF_ERROR(Check(interrupted));
    std::this_thread::sleep_until(std::min(end, Clock::now() + kInterruptInterval));
  } while (Clock::now() < end);
  return {};
}

// Waits on `wake` until `ready`. `lock` is not held while `interrupted` runs.
template <class Condition, class Lock, class Ready>
Status Await(Condition& wake, Lock& lock, const Interrupted& interrupted, Ready ready) {
  while (!wake.wait_for(lock, kInterruptInterval, ready)) {
    lock.unlock();
    Status status = Check(interrupted);
    lock.lock();
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace riomaster
