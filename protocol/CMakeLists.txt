riomaster_library(protocol
  SOURCES inspect.cc json.cc token.cc
  PUBLIC riomaster::dataset
  PRIVATE Boost::json fmt::fmt)
