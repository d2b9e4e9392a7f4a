riomaster_library(client
  SOURCES client.cc loader.cc options.cc plan.cc plan_reader.cc prefetcher.cc rpc.cc session.cc stream.cc task_feed.cc
  PUBLIC riomaster::net riomaster::protocol
  PRIVATE fmt::fmt Threads::Threads)
