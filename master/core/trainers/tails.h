#pragma once

// When a pass has nothing left to dispatch and trainers wait, the master asks those who hold more
// than their share to hand back what they have not begun.

#include <optional>
#include <vector>

#include "master/core/trainers/poll_queue.h"

namespace riomaster {

// Of the trainer's leases, in the order of their grant.
std::vector<LeaseTail> WantedTails(const State& state, const CoreOptions& options,
                                   const PollQueue& polls, const Trainer& trainer);

}  // namespace riomaster
