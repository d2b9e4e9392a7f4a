#pragma once

#include "master/core/ledger/state.h"
#include "protocol/overview.h"

namespace riomaster {

StatusOr<ListSkippedReply> ListSkipped(const State& state, const ListSkippedRequest& request);

// One row for each run, the newest pass first.
void AddSkips(const DatasetState& dataset, List<SkipRow>& list);

}  // namespace riomaster
