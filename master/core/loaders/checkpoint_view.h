#pragma once

// GetCheckpoint, GetPlan and LocateRecords: what is consumed, and what a checkpoint leaves.

#include <memory>
#include <optional>
#include <string>

#include "master/core/loaders/sequences.h"
#include "master/core/options.h"

namespace riomaster {

StatusOr<GetCheckpointReply> GetCheckpoint(const State& state, const GetCheckpointRequest& request);
StatusOr<GetPlanReply> GetPlan(const State& state, const CoreOptions& options,
                               const GetPlanRequest& request);
StatusOr<LocateRecordsReply> LocateRecords(const State& state, const CoreOptions& options,
                                           Sequences& sequences,
                                           const LocateRecordsRequest& request);

// Each with the files that it is of. A dataset that grows may have others in its own pass.
struct FittedCheckpoint {
  Checkpoint checkpoint;
  std::shared_ptr<const Dataset> data;
};
struct FittedState {
  LoaderState state;
  std::shared_ptr<const Dataset> data;
  // Of a view. Then the state has the identity of the files, and its cuts count these.
  std::optional<DatasetIdentity> items;
};

// The state in `text`, if it fits the dataset.
StatusOr<FittedState> ParseLoaderState(const std::string& text, const DatasetState& dataset);
// The checkpoint or loader's state in `text` if it fits the dataset, or without one the start of
// pass 0.
StatusOr<FittedCheckpoint> ParseCheckpoint(const std::optional<std::string>& text,
                                           const DatasetState& dataset, const CoreOptions& options);
uint64_t RecordsLeft(const DatasetState& dataset, const Dataset& data,
                     const Checkpoint& checkpoint);
// How many records the checkpoint's started tasks have.
uint64_t StartedRecords(const DatasetState& dataset, const Dataset& data,
                        const Checkpoint& checkpoint);

}  // namespace riomaster
