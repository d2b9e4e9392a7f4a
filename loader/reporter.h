#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "client/session.h"
#include "loader/position.h"
#include "riomaster/lane_loader.h"

namespace riomaster {

// Keeps a loader in touch with its master, in the background. The rank that has claimed the dataset
// reports the position. Every rank reports its own damage, and learns whether it may go on. While
// the master is away it just tries again.
class Reporter {
 public:
  Reporter(std::shared_ptr<Session> session, const LaneLoaderOptions& options, Position& position)
      : session_(std::move(session)), options_(options), position_(position) {}
  // Tries briefly to report once more.
  ~Reporter();

  // One of these two starts it. `owner` is empty if this rank does not know the name.
  Status Claim(bool unless_shared);
  void Follow(std::string owner);

  // Reports the end of a pass, and then no position until Resume(). It waits a moment for the
  // master to have heard, unless that is away.
  Status EndPass(const Position::Snapshot& end, bool drop_rest);
  void Resume();

  // Why the loader must stop.
  Status failure() const;

 private:
  ReportPositionRequest RequestFor(const Position::Snapshot& snapshot) const;
  void Run();
  Status Exchange(bool check, const CallOptions& call);
  Status ReportDamage(const CallOptions& call);

  const std::shared_ptr<Session> session_;
  const LaneLoaderOptions& options_;
  Position& position_;
  std::string owner_;
  bool claimed_ = false;
  std::string last_report_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<ReportPositionRequest> ends_;
  bool paused_ = false;
  uint64_t rounds_wanted_ = 0;
  uint64_t rounds_done_ = 0;
  bool away_ = false;
  Status failure_;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

}  // namespace riomaster
