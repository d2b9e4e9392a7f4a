riomaster_library(dataset
  SOURCES checkpoint.cc dataset.cc glob.cc index_cache.cc lanes.cc left_out.cc load.cc
          loader_state.cc sequence.cc subset.cc
  PUBLIC riomaster::recordio absl::function_ref
  PRIVATE absl::strings fmt::fmt Threads::Threads)
