#pragma once

#include <memory>
#include <string>

#include "loader/catalog/catalog.h"
#include "order/lane_map.h"
#include "order/loader_state.h"
#include "order/mix_rule.h"

namespace riomaster {

// A dataset that a reader draws from: its only one, or a source of a mix.
struct Feed {
  std::string name;
  std::shared_ptr<Source> source;
  std::shared_ptr<const LaneMap> lane_map;
  ChunkSizes sizes;
  Run arc{0, kCircle};
  double share = 1;   // Of the lanes' memory, and of the planning ahead.
  uint64_t salt = 0;  // So that the records of two sources have different seeds.
};

}  // namespace riomaster
