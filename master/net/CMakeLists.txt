riomaster_library(net
  SOURCES http_client.cc url.cc
  PUBLIC riomaster::base
  PRIVATE fmt::fmt OpenSSL::SSL Threads::Threads)
