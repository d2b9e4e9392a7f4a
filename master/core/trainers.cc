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

Status Core::See(const std::string& trainer, bool heartbeat,
                 const std::optional<TrainerProfile>& profile, Time now) {
  if (trainer.empty()) return {};
  const Trainer* known = state_.FindTrainer(trainer);
  if (known == nullptr && state_.roster().size() >= kMaxTrainers) {
    return kUnavailable(
        fmt::format("the master has reached its limit of {} trainers", kMaxTrainers));
  }
  const bool new_profile = profile && (known == nullptr || *profile != known->standing.profile);
  if (new_profile) RIO_RETURN_IF_ERROR(CheckProfile(*profile));
  Touch(trainer, now);
  const auto may_return = [&] {
    const DatasetState* lost = state_.FindDataset(known->standing.ousted_from);
    return lost == nullptr || CheckNotSuperseded(*lost, trainer).ok();
  };
  const bool returns = known != nullptr && !known->standing.ousted_from.empty() && may_return();
  if (known != nullptr && !new_profile && !returns && (known->standing.heartbeats || !heartbeat))
    return {};

  TrainerStanding standing = known == nullptr
                                 ? TrainerStanding{.joined = state_.roster().next_arrival()}
                                 : known->standing;
  standing.heartbeats |= heartbeat;
  if (new_profile) standing.profile = *profile;
  if (returns) standing.ousted_from.clear();
  Commit(TrainerUpdated{trainer, std::move(standing)});
  FillSeats();
  return {};
}

void Core::Touch(const std::string& trainer, Time now) {
  now_ = now;
  trainer_deadlines_.Renew(trainer, now);
  presence_[trainer].seen = now;
}

void Core::OnSilence(const std::string& name, Time now) {
  const Trainer& trainer = *state_.FindTrainer(name);
  const bool owns = std::ranges::any_of(
      state_.datasets(), [&](const auto& entry) { return entry.second.standing.owner == name; });
  const bool busy = !trainer.leases.empty() || !presence_.at(name).polls.empty();
  if (!busy || (trainer.standing.heartbeats && !owns)) return RemoveTrainer(name, /*lost=*/true);

  // It never promised to be heard, or it owns a dataset. Only an owner's other leases are lost.
  if (trainer.standing.heartbeats) EndLeases(name, /*lost=*/true);
  trainer_deadlines_.Renew(name, now);
}

void Core::EndLeases(const std::string& name, bool lost) {
  const auto& held = state_.FindTrainer(name)->leases;
  std::vector<LeaseId> ids(held.begin(), held.end());
  if (lost)
    std::erase_if(
        ids, [&](LeaseId id) { return !state_.FindLease(id)->dataset->standing.owner.empty(); });
  std::ranges::sort(ids);
  const std::string silence = "went silent for " + FormatDuration(options_.trainer_timeout);
  if (lost && !ids.empty())
    Warn(fmt::format("trainer {} {}, and loses {} leases", name, silence, ids.size()));
  for (const LeaseId id : ids) {
    if (lost) {
      Fail(id, SkipCause::kTrainerLost, silence);
    } else {
      Release(id);
    }
  }
  // Or its own polls would take the records back.
  for (const PollId id : std::set<PollId>(presence_.at(name).polls)) DismissPoll(id);
}

void Core::RemoveTrainer(const std::string& name, bool lost) {
  EndLeases(name, lost);
  const Trainer& trainer = *state_.FindTrainer(name);
  if (departures_.size() == kMaxDepartures) departures_.pop_front();
  departures_.push_back({presence_.at(name).seen, InfoOf(trainer, 0, now_)});
  departures_.back().trainer.state = lost ? "lost" : "left";
  departures_.back().trainer.rank.reset();
  const bool member = trainer.rank.has_value();
  // Seated first, a trainer that stood by is the last member, and so inherits the rank.
  if (member) FillSeats(trainer.standing.profile.nodes);
  trainer_deadlines_.Erase(name);
  presence_.erase(name);
  Commit(TrainerLeft{name});
  if (member) OnMemberGone(name, lost);
}

bool Core::Done(Time now) const {
  const std::optional<Stop> stop = JobStop();
  if (!stop) return false;
  return std::ranges::all_of(presence_, [&](const auto& entry) {
    const auto& [name, presence] = entry;
    const Trainer& trainer = *state_.FindTrainer(name);
    // Without heartbeats, only its leases show that a trainer is still at work on another dataset.
    if (!stop->failed && !trainer.standing.heartbeats && !trainer.leases.empty()) return false;
    const Duration patience = presence.told_stopped ? std::min(kFarewell, options_.trainer_timeout)
                                                    : options_.trainer_timeout;
    return now - presence.seen >= patience;
  });
}

}  // namespace riomaster
