#pragma once

#include <vector>

#include "loader/read/arena.h"
#include "loader/source.h"
#include "order/loader_state.h"

namespace riomaster {

// Some chunks from all over the dataset, the same on every rank.
StatusOr<std::vector<recordio::Span>> SampleSpans(Catalog& catalog, const DatasetIdentity& dataset,
                                                  const Interrupted& interrupted);
// By the master's names, since all ranks must agree.
bool HasObjects(const std::vector<recordio::Span>& samples);
// Decodes a few of them.
StatusOr<ChunkSizes> MeasureChunks(const Source& source, const DatasetIdentity& dataset,
                                   std::vector<recordio::Span> samples,
                                   const ClientOptions& options,
                                   const std::shared_ptr<Arena>& arena);

}  // namespace riomaster
