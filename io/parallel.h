#pragma once

#include <functional>

#include "riomaster/interrupt.h"

namespace riomaster {

// Calls `work` for each number below `count`, on up to `threads` threads that have this thread's
// RetryBudget. The first error ends it all. They ask `interrupted`, which must be thread-safe.
Status ForEachInParallel(size_t count, size_t threads, const Interrupted& interrupted,
                         const std::function<Status(size_t)>& work);

}  // namespace riomaster
