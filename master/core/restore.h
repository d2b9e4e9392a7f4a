#pragma once

// The two ways in which a checkpoint becomes a dataset's state.

#include "master/core/membership.h"

namespace riomaster {

StatusOr<RestoreReply> Restore(Journal& journal, Membership& membership,
                               const RestoreRequest& request);
StatusOr<EmptyReply> ReportCheckpoint(Journal& journal, Membership& membership,
                                      const ReportCheckpointRequest& request);

}  // namespace riomaster
