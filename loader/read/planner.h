#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/reading_thread.h"
#include "loader/read/windows.h"

namespace riomaster {

// Keeps one window ahead in each of a reader's sources, on a few threads. So the loader needs its
// master only now and then, and an outage is over before it matters.
class Planner {
 public:
  explicit Planner(std::vector<Windows> sources);
  ~Planner();

  // Nothing if it is not ready.
  std::optional<Window> TryNext(size_t source);
  // Gives up when a master has been away for `retry_for` of this wait.
  StatusOr<Window> Next(size_t source, const ClientOptions& options);

 private:
  struct Work;
  std::shared_ptr<Work> work_;
  std::list<ReadingThread> threads_;
};

}  // namespace riomaster
