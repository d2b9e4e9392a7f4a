#pragma once

// Refusals that many requests share.

#include <string>
#include <string_view>

#include "master/core/ledger/state.h"
#include "master/core/options.h"
#include "riomaster/errors.h"

namespace riomaster {

Status CheckLength(std::string_view field, const std::string& value);
Status CheckPresent(std::string_view field, const std::string& value);
Status CheckJob(const CoreOptions& options, const std::string& job_id);
Status CheckNotSuperseded(const DatasetState& dataset, const std::string& trainer);
// Nothing can be leased while a loader has the pass, not even by its owner.
Status CheckMayLease(const DatasetState& dataset, const std::string& trainer);
Status CheckNotShared(const DatasetState& dataset);
// For a loader, which also must not undo a Restore that left no owner. One that has `claimed` the
// dataset is refused after any Restore but its own, even if this master has never heard of it.
Status CheckMayOwn(const DatasetState& dataset, const std::string& trainer, bool claimed);
StatusOr<const DatasetState*> DatasetNamed(const State& state, const std::string& name);

}  // namespace riomaster
