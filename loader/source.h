#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/catalog/catalog.h"
#include "loader/schedule/schedule.h"
#include "loader/view/view_catalog.h"

namespace riomaster {

// A dataset that a loader reads: its only one, or one of a mix.
struct Source : WeightedSource {
  double share = 1;         // Of the lanes, and of the planning ahead.
  uint64_t lane_bytes = 0;  // What its lanes may hold in memory.
  uint64_t copy_bytes = 0;  // What the order may count on having as local copies.
  std::shared_ptr<Catalog> catalog;
  std::optional<uint64_t> length;  // If the caller reads it by index.
  std::shared_ptr<const recordio::RowReader> rows;
  std::shared_ptr<ViewCatalog> views;  // The same as `catalog`, if it has a view.

  Catalog& of_records() const { return views ? *views->of_records() : *catalog; }
};

// The options' mix, or their only dataset.
std::vector<MixSource> MixOf(const LaneLoaderOptions& options);
bool NeedsMaster(const LaneLoaderOptions& options);

// Checks the options' mix, and sorts it by name. `session` is null unless it needs a master.
StatusOr<std::vector<Source>> SourcesOf(const LaneLoaderOptions& options,
                                        const ClientOptions& client,
                                        const std::shared_ptr<Session>& session);

}  // namespace riomaster
