#pragma once

// Refusals that many requests share.

#include <string>
#include <string_view>

#include "master/core/options.h"
#include "master/core/state.h"
#include "riomaster/errors.h"

namespace riomaster {

Status CheckLength(std::string_view field, const std::string& value);
Status CheckPresent(std::string_view field, const std::string& value);
Status CheckJob(const CoreOptions& options, const std::string& job_id);
Status CheckNotSuperseded(const DatasetState& dataset, const std::string& trainer);
StatusOr<const DatasetState*> DatasetNamed(const State& state, const std::string& name);

}  // namespace riomaster
