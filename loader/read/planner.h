#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/reading_thread.h"
#include "loader/read/feed.h"

namespace riomaster {

// Consecutive records of a lane that lie in one chunk.
struct Piece {
  recordio::Span span;
  uint64_t skip = 0;  // In the span.
  uint64_t pass = 0;
  TaskRun run;
  // Set once its task has been looked at. It may be null.
  std::optional<std::shared_ptr<Download>> download;

  bool SharesTask(const Piece& other) const {
    return pass == other.pass && run.task == other.run.task;
  }
};

// Some rows of all of a rank's lanes.
struct Window {
  std::vector<std::vector<Piece>> lanes;
  uint64_t end_row = 0;
};

// Finds where the records of a rank's lanes are, one window ahead, on a thread of its own. So the
// loader needs its master only now and then, and an outage is over before it matters.
class Planner {
 public:
  // `first_rows` says where each of the rank's lanes goes on.
  Planner(const Feed& feed, std::vector<uint64_t> first_rows, const LaneLoaderOptions& options);
  ~Planner();

  // Nothing if it is not ready.
  std::optional<Window> TryNext();
  // Gives up when a master has been away for `retry_for` of this wait. There is always a first one.
  StatusOr<Window> Next(const ClientOptions& options);

 private:
  struct Work;
  std::shared_ptr<Work> work_;
  ReadingThread thread_;
};

}  // namespace riomaster
