riomaster_library(protocol
  SOURCES json.cc token.cc
  PUBLIC riomaster::recordio
  PRIVATE Boost::json fmt::fmt)
