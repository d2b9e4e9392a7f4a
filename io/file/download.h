#pragma once

#include <memory>
#include <string>

#include "io/store/object_store.h"

namespace riomaster {

// A range of an object, which other threads fetch, in the order of asking, unless this is destroyed
// first. Thread-safe.
class Download {
 public:
  // The last has no range, and only leaves the answer of IsReplaced() for those that ask later.
  enum Target { kMemory, kCacheAlone, kVersionAlone };
  // The range is as for ObjectStore::Read(). It is tried for as long as this thread's RetryBudget
  // says.
  Download(std::string url, ObjectVersion version, uint64_t begin, uint64_t end,
           Target target = kMemory);
  Download(const Download&) = delete;
  ~Download();

  bool IsOf(const std::string& url, const ObjectVersion& version) const;
  uint64_t begin() const;
  uint64_t end() const;

  // Whether it has ended with an error, or stayed with the parent in a fork.
  bool failed() const;
  bool is_under_way() const;
  // The bytes, which last as long as this does, or null if they are for the cache alone. That may
  // have had no room. It waits with the thread's RetryBudget.
  StatusOr<const char*> Await() const;

 private:
  struct Work;
  struct Queue;
  const std::shared_ptr<Work> work_;
};

}  // namespace riomaster
