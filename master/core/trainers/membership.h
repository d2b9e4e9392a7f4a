#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>
#include <string>

#include "master/core/trainers/poll_queue.h"

namespace riomaster {

// Who is there, who has a seat, and what the loss of a member does to a collective.
class Membership {
 public:
  struct Departure {
    Time seen;
    TrainerInfo trainer;
  };

  // The trainers that the state has count as just seen.
  Membership(Journal& journal, Leases& leases, PollQueue& polls);

  // Notes that the trainer was heard from. A new one is added, and seated if there is room. The
  // result is null for a trainer without a name.
  StatusOr<const Trainer*> RegisterTrainer(const std::string& name, bool heartbeat,
                                           const std::optional<TrainerProfile>& profile);
  void RenewTrainerDeadline(const Trainer& trainer);
  // Whether its last heartbeat said that it waits for a file.
  void SetRetrying(const Trainer& trainer, bool retrying);
  Duration TimeRetrying(const Trainer& trainer) const;
  // Ends its leases and polls too.
  void RemoveTrainer(const Trainer& trainer, bool lost);
  // Marks those who are at work on the dataset, so that their next heartbeat tells them.
  void EvictOtherTrainers(const DatasetState& dataset, const std::string& new_owner);
  // Seats those who stand by, in the order of their arrival, and starts the job if it can.
  void FillSeats(uint64_t nodes_leaving = 0);

  void RemoveSilentTrainers();
  void RenewAllDeadlines();

  // Whether the job has stopped and no trainer is left to tell.
  bool Done(Time now) const;
  Time LastSeen(const Trainer& trainer) const { return seen_.at(&trainer); }
  Duration SilenceOf(const Trainer& trainer) const {
    return std::chrono::duration_cast<Duration>(journal_.now() - LastSeen(trainer));
  }
  // The oldest first.
  const std::deque<Departure>& departures() const { return departures_; }

 private:
  Status CheckProfile(const TrainerProfile& profile, const Trainer* trainer) const;
  void OnSilence(const Trainer& trainer);
  void NoteDeparture(const Trainer& trainer, bool lost);
  void OnMemberGone(const std::string& name, bool lost);

  Journal& journal_;
  Leases& leases_;
  PollQueue& polls_;
  const State& state_ = journal_.state();
  const CoreOptions& options_ = journal_.options();
  absl::flat_hash_map<const Trainer*, Time> seen_;
  absl::flat_hash_map<const Trainer*, Time> retrying_since_;
  Deadlines<const Trainer*> deadlines_;
  std::deque<Departure> departures_;
};

}  // namespace riomaster
