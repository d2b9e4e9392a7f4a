#pragma once

// ListTrainers, and what the status page shows.

#include "master/core/membership.h"
#include "master/core/throughput.h"
#include "protocol/overview.h"

namespace riomaster {

// Those that are there by arrival, then those that have gone, the latest first.
ListTrainersReply ListTrainers(const State& state, const Membership& membership,
                               const ListTrainersRequest& request, Time now);

// Without the job's summary.
Overview OverviewOf(const State& state, const Membership& membership, const Throughput& throughput,
                    Time now);

}  // namespace riomaster
