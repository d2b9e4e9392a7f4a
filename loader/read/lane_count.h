#pragma once

// How many lanes a loader takes: enough for a good shuffle, and no more than fit in memory or
// are worth their downloads.

#include <optional>
#include <string>
#include <vector>

#include "loader/read/arena.h"
#include "loader/source.h"
#include "order/loader_state.h"

namespace riomaster {

// What the lanes of a dataset may hold that has this share of a rank's.
uint64_t LaneBytes(double share);

// Some chunks from all over the dataset, the same on every rank.
StatusOr<std::vector<recordio::Span>> SampleSpans(Catalog& catalog, const DatasetIdentity& dataset,
                                                  const Interrupted& interrupted);
// Decodes a few of them.
StatusOr<ChunkSizes> MeasureChunks(const Source& source, const DatasetIdentity& dataset,
                                   std::vector<recordio::Span> samples, uint64_t ranks,
                                   const ClientOptions& options,
                                   const std::shared_ptr<Arena>& arena);

// Whether ChooseLanes() needs the state's sizes.
bool NeedsSizes(const LoaderState& state, const LaneLoaderOptions& options);

// Whether the chunk of an object in which a lane starts stays in memory for the lane that ends
// there.
bool KeepsFirstChunks(const ChunkSizes& sizes, uint64_t ranks);

struct LaneChoice {
  uint64_t lanes;
  std::string warning;  // If the shuffle is weakened.
};
// The state's own number of lanes, if it suits these ranks, or else a new one.
LaneChoice ChooseLanes(const LoaderState& state, const LaneLoaderOptions& options,
                       const std::vector<recordio::Span>& samples);
// A source of a mix gets a share of the usual lanes and of their memory.
LaneChoice ChooseLanesInMix(const LoaderState& state, const LaneLoaderOptions& options,
                            const std::vector<recordio::Span>& samples, const Source& source,
                            bool grows);
// The state's sizes are those of the files.
uint64_t ChooseLanesInView(const LoaderState& state, const Shape& shape,
                           const std::vector<recordio::Span>& samples, const Source& source,
                           const View& view);

}  // namespace riomaster
