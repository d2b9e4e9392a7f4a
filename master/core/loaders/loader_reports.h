#pragma once

// What a loader with lanes tells the master. The cost does not depend on its number of lanes.

#include "master/core/loaders/sequences.h"
#include "master/core/trainers/membership.h"

namespace riomaster {

StatusOr<EmptyReply> ReportPosition(Journal& journal, Membership& membership, Sequences& sequences,
                                    const ReportPositionRequest& request);
StatusOr<EmptyReply> ReportDamage(Journal& journal, const ReportDamageRequest& request);

}  // namespace riomaster
