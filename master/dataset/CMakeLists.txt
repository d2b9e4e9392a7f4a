riomaster_library(dataset
  SOURCES dataset.cc glob.cc index_cache.cc load.cc
  PUBLIC riomaster::recordio
  PRIVATE fmt::fmt Threads::Threads)
