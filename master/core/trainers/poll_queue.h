#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "master/core/trainers/dispatcher.h"

namespace riomaster {

// The GetTask requests that wait. Each poll gets one Answer.
class PollQueue {
 public:
  PollQueue(Journal& journal, Leases& leases) : journal_(journal), dispatcher_(journal, leases) {}

  // Answers the poll at once if it can, and otherwise parks it. Ids must ascend.
  void Add(Poll&& poll, const DatasetState& dataset);
  // Answers every poll that the state and the time allow. It sees by itself what has changed.
  void Serve();

  // These answer with `wait`. An id that is not parked is passed over.
  void Dismiss(PollId id);
  void DismissAllOf(const Trainer& trainer);
  void DismissAll();

  void OnSeated(const Trainer& trainer) { retry_held_ |= HasPolls(trainer); }
  // Before the trainer leaves the state. It must have no polls.
  void Forget(const Trainer& trainer) { told_stopped_.erase(&trainer); }

  size_t size() const { return polls_.size(); }
  // How many polls would take records of the dataset now.
  size_t Takers(const std::string& dataset) const {
    const auto found = waiters_.find(dataset);
    return found == waiters_.end() ? 0 : found->second.takers.size();
  }
  bool HasPolls(const Trainer& trainer) const { return by_trainer_.contains(&trainer); }
  // Whether the last reply to the trainer said `stopped`.
  bool WasToldStopped(const Trainer& trainer) const { return told_stopped_.contains(&trainer); }

 private:
  // A dataset's parked polls, oldest first.
  struct Waiters {
    uint64_t generation = 0;  // Of the dataset, when the first was parked.
    std::set<PollId> takers;
    std::set<PollId> early;  // They asked for the next pass.
  };

  void Park(Poll poll, const DatasetState& dataset);
  Poll Unpark(PollId id);
  void Send(Poll&& poll, StatusOr<GetTaskReply>&& reply);
  bool HeldMayGo() const;
  void ServeWaiters(const std::string& name, bool overrun);
  void RetryPolls(const std::string& name);
  void RetryPolls(const std::vector<PollId>& ids);
  void ServeInTrouble(const DatasetState& dataset);
  void ShareOut(const DatasetState& dataset);

  Journal& journal_;
  const State& state_ = journal_.state();
  const CoreOptions& options_ = journal_.options();
  Dispatcher dispatcher_;

  std::map<PollId, Poll> polls_;
  std::set<std::pair<Time, PollId>> deadlines_;
  std::map<std::string, Waiters> waiters_;
  absl::flat_hash_map<const Trainer*, std::set<PollId>> by_trainer_;
  absl::flat_hash_set<const Trainer*> told_stopped_;

  // When each dataset's polls last went through triage, and its records that were todo then.
  std::map<std::string, std::pair<Time, uint64_t>> triaged_;

  std::set<PollId> held_;  // Polls that wait for the job rather than for work.
  bool retry_held_ = false;
  Time held_retried_;
  bool job_was_held_ = false;  // When they were last retried.
};

}  // namespace riomaster
