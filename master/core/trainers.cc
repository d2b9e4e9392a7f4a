// Who is there.

#include <algorithm>

#include "base/text.h"
#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxTrainers = 1000000;

// A trainer that was told to stop and then says nothing for this long has left. The wait lets it
// ask again if the reply was lost, or go on to another dataset.
constexpr Duration kFarewell{2000};

}  // namespace

Status Core::See(const std::string& trainer, bool heartbeat, Time now) {
  if (trainer.empty()) return {};
  const Trainer* known = state_.FindTrainer(trainer);
  if (known == nullptr && state_.trainers().size() >= kMaxTrainers) {
    return kUnavailable(
        fmt::format("the master has reached its limit of {} trainers", kMaxTrainers));
  }
  if (known == nullptr || (heartbeat && !known->profile.heartbeats)) {
    TrainerProfile profile = known == nullptr ? TrainerProfile() : known->profile;
    profile.heartbeats = heartbeat;
    Commit(TrainerUpdated{trainer, std::move(profile)});
  }
  Touch(trainer, now);
  return {};
}

void Core::Touch(const std::string& trainer, Time now) {
  trainer_deadlines_.Renew(trainer, now);
  presence_[trainer].seen = now;
}

void Core::OnSilence(const std::string& name, Time now) {
  const Trainer& trainer = *state_.FindTrainer(name);
  const bool owns = std::ranges::any_of(
      state_.datasets(), [&](const auto& entry) { return entry.second.standing.owner == name; });
  const bool busy = !trainer.leases.empty() || !presence_.at(name).polls.empty();
  if (!busy || (trainer.profile.heartbeats && !owns)) return RemoveTrainer(name, /*lost=*/true);

  // It never promised to be heard, or it owns a dataset. Only an owner's other leases are lost.
  if (trainer.profile.heartbeats) EndLeases(name, /*lost=*/true);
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
  trainer_deadlines_.Erase(name);
  presence_.erase(name);
  Commit(TrainerLeft{name});
}

bool Core::Done(Time now) const {
  const std::optional<Stop> stop = JobStop();
  if (!stop) return false;
  return std::ranges::all_of(presence_, [&](const auto& entry) {
    const auto& [name, presence] = entry;
    const Trainer& trainer = *state_.FindTrainer(name);
    // Without heartbeats, only its leases show that a trainer is still at work on another dataset.
    if (!stop->failed && !trainer.profile.heartbeats && !trainer.leases.empty()) return false;
    const Duration patience = presence.told_stopped ? std::min(kFarewell, options_.trainer_timeout)
                                                    : options_.trainer_timeout;
    return now - presence.seen >= patience;
  });
}

}  // namespace riomaster
