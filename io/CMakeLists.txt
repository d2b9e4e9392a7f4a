riomaster_library(io
  SOURCES file.cc http_client.cc url.cc
  PUBLIC riomaster::base
  PRIVATE fmt::fmt OpenSSL::SSL Threads::Threads)
