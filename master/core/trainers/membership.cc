#include "master/core/trainers/membership.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "master/core/checks.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxLocalPaths = 64;
constexpr size_t kMaxLocalPathBytes = 16384;  // In all.
constexpr uint64_t kMaxNodesOfATrainer = 1000000;
constexpr size_t kMaxTrainers = 1000000;
constexpr size_t kMaxDepartures = 10000;
constexpr int kTimeoutsRemembered = 20;  // How long a trainer that has gone is still listed.

// A trainer that was told to stop and then says nothing for this long has left. The wait lets it
// ask again if the reply was lost, or go on to another dataset.
constexpr Duration kFarewell{2000};

}  // namespace

Membership::Membership(Journal& journal, Leases& leases, PollQueue& polls)
    : journal_(journal), leases_(leases), polls_(polls) {
  for (const Trainer* trainer : state_.roster().ByArrival()) RenewTrainerDeadline(*trainer);
}

StatusOr<const Trainer*> Membership::RegisterTrainer(const std::string& name, bool heartbeat,
                                                     const std::optional<TrainerProfile>& profile) {
  if (name.empty()) return nullptr;
  const Trainer* trainer = state_.FindTrainer(name);
  if (trainer == nullptr && state_.roster().size() >= kMaxTrainers) {
    return kUnavailable(
        fmt::format("the master has reached its limit of {} trainers", kMaxTrainers));
  }
  const bool new_profile =
      profile && (trainer == nullptr || *profile != trainer->registration.profile);
  if (new_profile) RIO_RETURN_IF_ERROR(CheckProfile(*profile, trainer));
  const auto may_return = [&] {
    const DatasetState* lost = state_.FindDataset(trainer->registration.evicted_from);
    return lost == nullptr || CheckNotSuperseded(*lost, name).ok();
  };
  const bool returns =
      trainer != nullptr && !trainer->registration.evicted_from.empty() && may_return();
  if (trainer == nullptr || new_profile || returns ||
      (heartbeat && !trainer->registration.heartbeats)) {
    Registration registration = trainer == nullptr
                                    ? Registration{.joined = state_.roster().next_arrival()}
                                    : trainer->registration;
    registration.heartbeats |= heartbeat;
    if (new_profile) registration.profile = *profile;
    if (returns) registration.evicted_from.clear();
    if (trainer == nullptr) journal_.Note(EventLog::Kind::kNote, name + " joined");
    journal_.Commit(TrainerUpdated{name, std::move(registration)});
    trainer = state_.FindTrainer(name);
    FillSeats();
  }
  RenewTrainerDeadline(*trainer);
  return trainer;
}

Status Membership::CheckProfile(const TrainerProfile& profile, const Trainer* trainer) const {
  RIO_RETURN_IF_ERROR(CheckLength("profile.host", profile.host));
  RIO_RETURN_IF_ERROR(CheckLength("profile.device", profile.device));
  RIO_RETURN_IF_ERROR(CheckLength("profile.framework", profile.framework));
  RIO_RETURN_IF_ERROR(CheckLength("profile.model", profile.model));
  size_t bytes = 0;
  for (const std::string& path : profile.local_paths) {
    if (!path.starts_with('/'))
      return kBadRequest(R"(field "profile.local_paths" must hold absolute paths)");
    bytes += path.size();
  }
  if (profile.local_paths.size() > kMaxLocalPaths || bytes > kMaxLocalPathBytes) {
    return kBadRequest(
        fmt::format(R"(field "profile.local_paths" is over the limit of {} paths or {} bytes)",
                    kMaxLocalPaths, kMaxLocalPathBytes));
  }
  uint64_t most = options_.nodes.max.value_or(kMaxNodesOfATrainer);
  if (options_.nodes.max && trainer != nullptr && trainer->rank) {  // A member must keep its seat.
    most = std::max(most, state_.roster().nodes()) - state_.roster().nodes() +
           trainer->registration.profile.nodes;
  }
  if (profile.nodes > most) {
    return kBadRequest(
        fmt::format("the trainer has {} nodes, and the job has room for at most {} (--nnodes)",
                    profile.nodes, most));
  }
  return {};
}

void Membership::RenewTrainerDeadline(const Trainer& trainer) {
  seen_[&trainer] = journal_.now();
  deadlines_.Renew(&trainer, journal_.now());
}

void Membership::SetRetrying(const Trainer& trainer, bool retrying) {
  if (!retrying) {
    retrying_since_.erase(&trainer);
  } else if (retrying_since_.try_emplace(&trainer, journal_.now()).second) {
    journal_.Note(EventLog::Kind::kWarning, trainer.name + " cannot read a file, and tries again");
  }
}

Duration Membership::TimeRetrying(const Trainer& trainer) const {
  const auto since = retrying_since_.find(&trainer);
  if (since == retrying_since_.end()) return {};
  return std::chrono::duration_cast<Duration>(journal_.now() - since->second);
}

void Membership::RenewAllDeadlines() {
  deadlines_.RenewAll(journal_.now());
  for (auto& [trainer, seen] : seen_) seen = journal_.now();
}

void Membership::RemoveSilentTrainers() {
  const Time now = journal_.now();
  for (int i = 0; i < kMaxExpiriesPerTick; ++i) {
    const auto trainer = deadlines_.PopExpired(now - options_.trainer_timeout);
    if (!trainer) break;
    OnSilence(**trainer);
  }
  while (!departures_.empty() &&
         now - departures_.front().seen > kTimeoutsRemembered * options_.trainer_timeout) {
    departures_.pop_front();
  }
}

void Membership::OnSilence(const Trainer& trainer) {
  const bool owns = std::ranges::any_of(state_.datasets(), [&](const auto& entry) {
    return entry.second.meta.owner == trainer.name;
  });
  const bool busy = !trainer.leases.empty() || polls_.HasPolls(trainer);
  if (!busy || (trainer.registration.heartbeats && !owns))
    return RemoveTrainer(trainer, /*lost=*/true);
  // It never promised to be heard, or it owns a dataset. Only an owner's other leases are lost.
  if (trainer.registration.heartbeats) {
    leases_.LoseAllOf(trainer, SilenceOf(trainer));
    polls_.DismissAllOf(trainer);  // Or they would take the records back.
  }
  deadlines_.Renew(&trainer, journal_.now());
}

void Membership::NoteDeparture(const Trainer& trainer, bool lost) {
  const TrainerProfile& profile = trainer.registration.profile;
  const bool is_loss = lost && trainer.registration.heartbeats && !JobStop(state_, options_);
  if (departures_.size() == kMaxDepartures) departures_.pop_front();
  departures_.push_back({LastSeen(trainer),
                         {.trainer = trainer.name,
                          .state = lost ? "lost" : "left",
                          .profile = profile,
                          .is_loss = is_loss}});
  if (!is_loss) return journal_.Note(EventLog::Kind::kNote, trainer.name + " left");
  journal_.Note(EventLog::Kind::kLoss,
                fmt::format("{}{} was lost: it went silent for {}", trainer.name,
                            profile.host.empty() ? "" : " on " + profile.host,
                            FormatDuration(options_.trainer_timeout)));
}

void Membership::RemoveTrainer(const Trainer& trainer, bool lost) {
  NoteDeparture(trainer, lost);
  lost ? leases_.LoseAllOf(trainer, SilenceOf(trainer)) : leases_.ReleaseAllOf(trainer);
  polls_.DismissAllOf(trainer);
  const std::string name = trainer.name;
  const bool member = trainer.rank.has_value();
  // Seated first, a trainer that stood by is the last member, and so inherits the rank.
  if (member) FillSeats(trainer.registration.profile.nodes);
  polls_.Forget(trainer);
  seen_.erase(&trainer);
  retrying_since_.erase(&trainer);
  deadlines_.Erase(&trainer);
  journal_.Commit(TrainerLeft{name});
  if (member) OnMemberGone(name, lost);
}

void Membership::OnMemberGone(const std::string& name, bool lost) {
  if (options_.mode != Mode::kCollective || JobStop(state_, options_)) return;
  // Members leave one by one when their work is done.
  const auto is_done = [&](const auto& entry) {
    return state_.MovesModel(entry.first) && entry.second.pass.complete();
  };
  if (!lost && std::ranges::any_of(state_.datasets(), is_done)) return;

  JobState job = state_.job();
  job.started = state_.roster().nodes() >= options_.nodes.min;
  // If nothing was dispatched since the last Restore, the model has not moved.
  const bool rolls_back = job.dispatched && !job.restore_needed;
  if (rolls_back) {
    journal_.Warn(
        fmt::format("member {} is gone, so the others' leases are void until a Restore", name));
    job.restore_needed = true;
    ++job.rollbacks;
  }
  journal_.UpdateJob(std::move(job));
  if (!rolls_back) return;
  for (const LeaseId id : state_.LeaseIds()) {
    if (state_.MovesModel(state_.FindLease(id)->dataset->name())) leases_.Release(id);
  }
  polls_.DismissAll();
}

void Membership::EvictOtherTrainers(const DatasetState& dataset, const std::string& new_owner) {
  std::set<std::string> names = {dataset.meta.owner};
  for (const auto& [id, lease] : state_.leases()) {
    if (lease.dataset == &dataset) names.insert(lease.grant.trainer);
  }
  names.erase(new_owner);
  for (const std::string& name : names) {
    if (const Trainer* trainer = state_.FindTrainer(name)) {
      Registration registration = trainer->registration;
      registration.evicted_from = dataset.name();
      journal_.Commit(TrainerUpdated{name, std::move(registration)});
    }
  }
}

void Membership::FillSeats(uint64_t nodes_leaving) {
  const Roster& roster = state_.roster();
  while (roster.standby_count() > 0) {
    const uint64_t nodes = roster.nodes() - nodes_leaving;
    const uint64_t room = std::max(options_.nodes.max.value_or(kMaxJsonInteger), nodes) - nodes;
    // A group that does not fit keeps its place in line, unless the job cannot start without
    // others.
    const Trainer* next =
        roster.FirstInLine(nodes < options_.nodes.min ? std::optional(room) : std::nullopt);
    if (next == nullptr || next->registration.profile.nodes > room) break;
    journal_.Commit(Seated{next->name});
    polls_.OnSeated(*next);
  }
  if (!state_.job().started && options_.nodes.min > 0 &&
      roster.nodes() - nodes_leaving >= options_.nodes.min) {
    JobState job = state_.job();
    job.started = true;
    journal_.UpdateJob(std::move(job));
  }
}

bool Membership::Done(Time now) const {
  const std::optional<Stop> stop = JobStop(state_, options_);
  if (!stop) return false;
  return std::ranges::all_of(state_.roster().ByArrival(), [&](const Trainer* trainer) {
    if (trainer->stuck) return true;
    // Without heartbeats, only its leases show that a trainer is still at work on another dataset.
    if (!stop->failed && !trainer->registration.heartbeats && !trainer->leases.empty())
      return false;
    const Duration budget = polls_.WasToldStopped(*trainer)
                                ? std::min(kFarewell, options_.trainer_timeout)
                                : options_.trainer_timeout;
    return now - LastSeen(*trainer) >= budget;
  });
}

}  // namespace riomaster
