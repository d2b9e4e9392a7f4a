// Who is there.

#include <algorithm>

#include "base/text.h"
#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxTrainers = 1000000;
constexpr size_t kMaxDepartures = 10000;

// A trainer that was told to stop and then says nothing for this long has left. The wait lets it
// ask again if the reply was lost, or go on to another dataset.
constexpr Duration kFarewell{2000};

}  // namespace

StatusOr<const Trainer*> Core::See(const std::string& name, bool heartbeat,
                                   const std::optional<TrainerProfile>& profile, Time now) {
  if (name.empty()) return nullptr;
  now_ = now;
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
    Commit(TrainerUpdated{name, std::move(registration)});
    trainer = state_.FindTrainer(name);
    FillSeats();
  }
  Touch(*trainer, now);
  return trainer;
}

void Core::Touch(const Trainer& trainer, Time now) {
  now_ = trainer.presence.seen = now;
  trainer_deadlines_.Renew(&trainer, now);
}

void Core::OnSilence(const Trainer& trainer, Time now) {
  const bool owns = std::ranges::any_of(state_.datasets(), [&](const auto& entry) {
    return entry.second.meta.owner == trainer.name;
  });
  const bool busy = !trainer.leases.empty() || !trainer.presence.polls.empty();
  if (!busy || (trainer.registration.heartbeats && !owns))
    return RemoveTrainer(trainer, /*lost=*/true);
  // It never promised to be heard, or it owns a dataset. Only an owner's other leases are lost.
  if (trainer.registration.heartbeats) EndLeases(trainer, /*lost=*/true);
  trainer_deadlines_.Renew(&trainer, now);
}

void Core::EndLeases(const Trainer& trainer, bool lost) {
  std::vector<LeaseId> ids(trainer.leases.begin(), trainer.leases.end());
  std::erase_if(
      ids, [&](LeaseId id) { return lost && !state_.FindLease(id)->dataset->meta.owner.empty(); });
  std::ranges::sort(ids);
  const std::string silence = "went silent for " + FormatDuration(options_.trainer_timeout);
  if (lost && !ids.empty()) {
    Warn(fmt::format("trainer {} {}, and loses {} leases", trainer.name, silence, ids.size()));
  }
  for (const LeaseId id : ids) lost ? Fail(id, SkipCause::kTrainerLost, silence) : Release(id);
  // Or its own polls would take the records back.
  while (!trainer.presence.polls.empty()) DismissPoll(*trainer.presence.polls.begin());
}

void Core::RemoveTrainer(const Trainer& trainer, bool lost) {
  EndLeases(trainer, lost);
  if (departures_.size() == kMaxDepartures) departures_.pop_front();
  TrainerInfo& gone =
      departures_.emplace_back(Departure{trainer.presence.seen, InfoOf(trainer, 0, now_)}).trainer;
  gone.state = lost ? "lost" : "left";
  const bool member = std::exchange(gone.rank, std::nullopt).has_value();
  // Seated first, a trainer that stood by is the last member, and so inherits the rank.
  if (member) FillSeats(trainer.registration.profile.nodes);
  trainer_deadlines_.Erase(&trainer);
  Commit(TrainerLeft{gone.trainer});
  if (member) OnMemberGone(gone.trainer, lost);
}

bool Core::Done(Time now) const {
  const std::optional<Stop> stop = JobStop();
  if (!stop) return false;
  return std::ranges::all_of(state_.roster().ByArrival(), [&](const Trainer* trainer) {
    // Without heartbeats, only its leases show that a trainer is still at work on another dataset.
    if (!stop->failed && !trainer->registration.heartbeats && !trainer->leases.empty())
      return false;
    const Duration patience = trainer->presence.told_stopped
                                  ? std::min(kFarewell, options_.trainer_timeout)
                                  : options_.trainer_timeout;
    return now - trainer->presence.seen >= patience;
  });
}

}  // namespace riomaster
