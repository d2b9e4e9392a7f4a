#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/session.h"
#include "loader/schedule/position.h"
#include "loader/source.h"

namespace riomaster {

// Keeps a loader in touch with its master, in the background. The rank that has claimed the dataset
// reports the position. Every rank reports its own damage and stats, and learns whether it may go
// on. While the master is away it just tries again.
class Reporter {
 public:
  // `position` must outlive it.
  Reporter(std::shared_ptr<Session> session, uint64_t ranks, const std::vector<Source>& sources,
           Position& position);
  // Tries briefly to report once more.
  ~Reporter();

  Status Claim(bool unless_shared);
  // Starts it, also after a Claim(). `owner` is empty if this rank does not know the name.
  void Follow(std::string owner);

  // Reports the end of the only source's pass, and then no position until Resume(). It waits a
  // moment for the master to have heard, unless that is away.
  Status EndPass(bool drop_rest);
  void Resume();

  // Why the loader must stop.
  Status failure() const;

 private:
  struct Subject {
    size_t source;
    std::string dataset;
    std::optional<uint64_t> length;  // If the master only knows of it from this loader.
    bool defined = false;
    std::string last_report;
  };

  ReportPositionRequest RequestFor(const Subject& subject, const Position::Report& report) const;
  Status Define(Subject& subject, const CallOptions& call);
  void Run();
  Status Exchange(bool check, const CallOptions& call);
  Status Exchange(Subject& subject, bool check, const CallOptions& call);
  Status ReportDamage(const Subject& subject, const CallOptions& call);

  const std::shared_ptr<Session> session_;
  const uint64_t ranks_;
  Position& position_;
  std::vector<Subject> subjects_;
  std::string owner_;
  bool claimed_ = false;
  size_t next_checked_ = 0;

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
