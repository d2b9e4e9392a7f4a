#include "io/parallel.h"

#include <atomic>
#include <thread>
#include <vector>

#include "io/retry_budget.h"

namespace riomaster {

Status ForEachInParallel(size_t count, size_t threads, const Interrupted& interrupted,
                         const std::function<Status(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  Status failure;
  RetryBudget budget = RetryScope::Current();
  budget.interrupted = [&] { return failed || !Check(interrupted).ok(); };
  budget.warn = OnceIn(budget.retry_for, budget.warn);
  std::vector<std::jthread> workers;
  while (workers.size() < std::min(count, threads)) {
    workers.emplace_back([&] {
      const RetryScope scope(budget);
      for (size_t i = next++; i < count && !budget.interrupted(); i = next++) {
        if (Status status = work(i); !status.ok() && !failed.exchange(true))
          failure = std::move(status);
      }
    });
  }
  workers.clear();
  RIO_RETURN_IF_ERROR(Check(interrupted));
  return failure;
}

}  // namespace riomaster
