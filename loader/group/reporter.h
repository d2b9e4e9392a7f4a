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
#include "loader/schedule/reported.h"

namespace riomaster {

// Keeps a loader in touch with its master, in the background. The rank that has claimed the dataset
// reports the position. Every rank reports its own damage and stats, and learns whether it may go
// on. While the master is away it just tries again.
class Reporter {
 public:
  struct Subject {
    std::string dataset;
    Reported* position;
    std::string last_report;
  };

  Reporter(std::shared_ptr<Session> session, uint64_t ranks, std::vector<Subject> subjects)
      : session_(std::move(session)), ranks_(ranks), subjects_(std::move(subjects)) {}
  // Tries briefly to report once more.
  ~Reporter();

  // One of these two starts it. `owner` is empty if this rank does not know the name.
  Status Claim(bool unless_shared);
  void Follow(std::string owner);

  // Reports the end of the only subject's pass, and then no position until Resume(). It waits a
  // moment for the master to have heard, unless that is away.
  Status EndPass(const Reported::Snapshot& end, bool drop_rest);
  void Resume();

  // Why the loader must stop.
  Status failure() const;

 private:
  ReportPositionRequest RequestFor(const Subject& subject,
                                   const Reported::Snapshot& snapshot) const;
  void Run();
  Status Exchange(bool check, const CallOptions& call);
  Status Exchange(Subject& subject, bool check, const CallOptions& call);
  Status ReportDamage(const Subject& subject, const CallOptions& call);

  const std::shared_ptr<Session> session_;
  const uint64_t ranks_;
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
