riomaster_library(dataset
  SOURCES checkpoint.cc dataset.cc glob.cc index_cache.cc load.cc
  PUBLIC riomaster::recordio
  PRIVATE absl::strings fmt::fmt Threads::Threads)
