riomaster_library(protocol
  SOURCES checkpoint.cc errors.cc json.cc token.cc
  PUBLIC riomaster::recordio
  PRIVATE absl::strings Boost::json fmt::fmt)
