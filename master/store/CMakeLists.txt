riomaster_library(store
  SOURCES etcd_election.cc etcd_gateway.cc etcd_log.cc sqlite_store.cc
  PUBLIC riomaster::io
  PRIVATE absl::strings Boost::json fmt::fmt SQLite::SQLite3)
