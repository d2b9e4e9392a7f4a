riomaster_library(store
  SOURCES sqlite_store.cc
  PUBLIC riomaster::base
  PRIVATE fmt::fmt SQLite::SQLite3)
