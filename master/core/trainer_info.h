#pragma once

#include "master/core/roster.h"

namespace riomaster {

// The upper median of the measured members' records per second and node.
double UsualRate(const Roster& roster);
bool IsStraggler(const Trainer& trainer, double usual_rate);

// What ListTrainers says of a trainer, apart from how long it has been silent.
TrainerInfo InfoOf(const Trainer& trainer, double usual_rate);

}  // namespace riomaster
