#include "master/core/trainer_info.h"

#include <algorithm>

namespace riomaster {
namespace {

double PerSecond(const Trainer& trainer) { return static_cast<double>(trainer.rate) / 1000; }

// For each node, so that a group does not make single machines look slow.
double NodeRate(const Trainer& trainer) {
  return PerSecond(trainer) /
         static_cast<double>(std::max<uint64_t>(trainer.registration.profile.nodes, 1));
}

}  // namespace

double UsualRate(const Roster& roster) {
  std::vector<double> rates;
  for (const Trainer* member : roster.members()) {
    if (member->rate > 0) rates.push_back(NodeRate(*member));
  }
  if (rates.empty()) return 0;
  const auto middle = rates.begin() + std::ssize(rates) / 2;
  std::ranges::nth_element(rates, middle);
  return *middle;
}

bool IsStraggler(const Trainer& trainer, double usual_rate) {
  return trainer.rank && trainer.rate > 0 && NodeRate(trainer) < usual_rate / 2;
}

TrainerInfo InfoOf(const Trainer& trainer, double usual_rate) {
  return {.trainer = trainer.name,
          .state = trainer.rank          ? "member"
                   : trainer.stands_by() ? "standby"
                                         : "guest",
          .rank = trainer.rank,
          .profile = trainer.registration.profile,
          .leases = trainer.leases.size(),
          .records_per_second = PerSecond(trainer),
          .straggler = IsStraggler(trainer, usual_rate)};
}

}  // namespace riomaster
