#pragma once

// How many lanes a loader takes: enough for a good shuffle, and no more than fit in memory.

#include <string>
#include <vector>

#include "dataset/loader_state.h"
#include "loader/arena.h"
#include "loader/source.h"

namespace riomaster {

// Some chunks from all over the dataset, the same on every rank.
StatusOr<std::vector<recordio::Span>> SampleSpans(Source& source, const DatasetIdentity& dataset,
                                                  const Interrupted& interrupted);
// Decodes a few of them.
StatusOr<ChunkSizes> MeasureChunks(Source& source, const DatasetIdentity& dataset,
                                   std::vector<recordio::Span> samples,
                                   const ClientOptions& options,
                                   const std::shared_ptr<Arena>& arena);

// Whether ChooseLanes() needs the state's sizes.
bool NeedsSizes(const LoaderState& state, const LaneLoaderOptions& options);

struct LaneChoice {
  uint64_t lanes;
  std::string warning;  // If memory has weakened the shuffle.
};
// The state's own number of lanes, if it suits these ranks, or else a new one.
LaneChoice ChooseLanes(const LoaderState& state, const LaneLoaderOptions& options);

}  // namespace riomaster
