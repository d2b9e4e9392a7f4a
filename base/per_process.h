#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace riomaster {

// This process's one T, which is never destroyed. A forked child gets a new one, since the
// parent's may hold its connections, or a lock that no thread of the child will release.
template <class T>
T& PerProcess() {
  struct Owned {
    const pid_t process = ::getpid();
    const Owned* inherited = nullptr;  // Keeps it reachable for a leak checker.
    T value;
  };
  static std::atomic<Owned*> current = nullptr;
  Owned* known = current;
  if (known != nullptr && known->process == ::getpid()) return known->value;
  auto made = std::make_unique<Owned>();
  made->inherited = known;
  return (current.compare_exchange_strong(known, made.get()) ? made.release() : known)->value;
}

}  // namespace riomaster
