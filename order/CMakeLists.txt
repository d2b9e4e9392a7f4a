riomaster_library(order
  SOURCES checkpoint.cc grouping.cc groups.cc lanes.cc loader_state.cc mix_rule.cc mix_state.cc
          regroup.cc sequence.cc turn_lane_map.cc
  PUBLIC riomaster::dataset absl::function_ref
  PRIVATE absl::strings fmt::fmt)
