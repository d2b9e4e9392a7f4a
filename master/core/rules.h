#pragma once

// When the job is over, and when a trainer must wait.

#include <optional>
#include <string>

#include "master/core/options.h"
#include "master/core/state.h"

namespace riomaster {

struct Stop {
  std::string reason;
  bool failed;
};

// The stop for --max_skipped, which ends work on every dataset.
std::optional<Stop> Overrun(const State& state, const CoreOptions& options);
// Why there is no more work on `dataset` once `passes_done` of its passes are done.
std::optional<Stop> StopAfter(const State& state, const CoreOptions& options,
                              const DatasetState& dataset, uint64_t passes_done);
std::optional<Stop> StopOf(const State& state, const CoreOptions& options,
                           const DatasetState& dataset);
std::optional<Stop> JobStop(const State& state, const CoreOptions& options);

// Whether it must wait, whatever work there is. Null stands for a trainer without a name.
bool IsHeld(const State& state, const CoreOptions& options, const Trainer* trainer);
std::string WhyHeld(const State& state, const CoreOptions& options, const Trainer* trainer);

// Whether the model is trained on it: `train`, or in a job without that, any but `eval`.
bool MovesModel(const State& state, const std::string& dataset);

}  // namespace riomaster
