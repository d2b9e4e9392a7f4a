riomaster_library(client
  SOURCES client.cc holding.cc meter.cc options.cc prefetcher.cc read_guard.cc rpc.cc session.cc
          stream.cc task_feed.cc
  PUBLIC riomaster::protocol
  PRIVATE fmt::fmt Threads::Threads)
