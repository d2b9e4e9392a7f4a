riomaster_library(dataset
  SOURCES checkpoint.cc dataset.cc glob.cc index_cache.cc left_out.cc load.cc subset.cc
  PUBLIC riomaster::recordio
  PRIVATE absl::strings fmt::fmt Threads::Threads)
