#pragma once

#include <vector>

#include "master/core/state.h"

namespace riomaster {

StatusOr<ListSkippedReply> ListSkipped(const State& state, const ListSkippedRequest& request);

// Some of what ListSkipped lists, the newest pass first.
std::vector<SkippedRecords> FirstSkips(const DatasetState& dataset, size_t most);

}  // namespace riomaster
