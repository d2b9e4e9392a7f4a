riomaster_library(protocol
  SOURCES inspect.cc json.cc token.cc
  PUBLIC riomaster::order
  PRIVATE Boost::json fmt::fmt)
