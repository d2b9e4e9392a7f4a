#pragma once

// When the job is over, when a trainer must wait, and how often it is to be heard.

#include <optional>
#include <string>

#include "master/core/ledger/state.h"
#include "master/core/options.h"

namespace riomaster {

struct Stop {
  std::string reason;
  bool failed;
};

// The stop for --max_skipped or a long outage, which ends work on every dataset.
std::optional<Stop> Overrun(const State& state, const CoreOptions& options);
// Why there is no more work on `dataset` once `passes_done` of its passes are done.
std::optional<Stop> StopAfter(const State& state, const CoreOptions& options,
                              const DatasetState& dataset, uint64_t passes_done);
std::optional<Stop> StopOf(const State& state, const CoreOptions& options,
                           const DatasetState& dataset);
std::optional<Stop> JobStop(const State& state, const CoreOptions& options);

// The unit of all pauses before a retry.
Duration FirstBackoff(const CoreOptions& options);
std::string DescribeOutage(const DatasetState& dataset);

Duration HeartbeatInterval(const CoreOptions& options);
// A shorter one, for the holders of a pass that has so little left that tails may soon be wanted.
std::optional<Duration> HurriedHeartbeat(const State& state, const CoreOptions& options,
                                         const Pass& pass);

// Whether the job waits for nodes or for a Restore.
bool IsJobHeld(const State& state, const CoreOptions& options);
// Whether a trainer must wait, whatever work the dataset has. Null stands for one without a name.
bool IsHeld(const State& state, const CoreOptions& options, const Trainer* trainer,
            const std::string& dataset);
std::string WhyHeld(const State& state, const CoreOptions& options, const Trainer* trainer);

}  // namespace riomaster
