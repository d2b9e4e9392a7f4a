#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <variant>

#include "client/session.h"

namespace riomaster {

// The master has nothing more until the leases in hand are committed.
struct Starved {};
// The last reply, `pass_done` or `stopped`, or the error that ended the feed.
using FeedEnd = StatusOr<GetTaskReply>;
using FeedEvent = std::variant<std::shared_ptr<Holding>, Starved, FeedEnd>;

// Leases tasks ahead of a consumer on a thread of its own, and reports those that are finished in
// the same round trip. It only long-polls while it holds nothing, since a pass cannot end before
// its own leases do.
class TaskFeed {
 public:
  TaskFeed(Session& session, StreamOptions options, std::function<void(FeedEvent)> emit);
  ~TaskFeed();

  // The consumer has moved on from a lease, and will end it later.
  void Passed(const std::shared_ptr<Holding>& holding);
  // Reports the lease as finished, soon.
  void Finish(const std::shared_ptr<Holding>& holding);
  // The lease has ended in another way.
  void Forget(const std::shared_ptr<Holding>& holding);

  // Stops, and hands back what is not consumed. With `keep_taken`, the leases that the consumer is
  // at stay until the next call. Any thread may call it.
  Status Close(bool keep_taken = false);

 private:
  using Holdings = std::vector<std::shared_ptr<Holding>>;

  void Run();
  Status Step();
  bool WantsTask() const;
  StatusOr<GetTaskReply> Ask(GetTaskRequest request);
  void Stop();

  Session& session_;
  const StreamOptions options_;
  const std::function<void(FeedEvent)> emit_;
  const CallOptions call_;

  std::mutex closing_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::set<std::shared_ptr<Holding>> held_;  // Until the master has heard of their end.
  Holdings ahead_;                           // Not passed yet.
  std::deque<std::shared_ptr<Holding>> finished_;
  uint64_t moves_ = 0;                 // Of the consumer.
  std::optional<uint64_t> dry_since_;  // The move at which the master last said `wait`.
  bool ended_ = false;
  std::atomic<bool> stopped_ = false;
  std::optional<GetTaskRequest> unanswered_;
  std::optional<uint64_t> rollbacks_;  // When it was last given a task.
  std::optional<std::string> held_for_;
  std::thread thread_;
};

}  // namespace riomaster
