riomaster_library(loader
  SOURCES loader.cc plan.cc plan_reader.cc
  PUBLIC riomaster::client riomaster::dataset
  PRIVATE fmt::fmt Threads::Threads)

# A trainer names one target, riomaster::client, whichever way it reads.
target_link_libraries(riomaster_client INTERFACE riomaster::loader)
