riomaster_library(io
  SOURCES curl_connection.cc file.cc http_client.cc url.cc
  PUBLIC riomaster::base
  PRIVATE absl::cord absl::strings CURL::libcurl fmt::fmt OpenSSL::SSL Threads::Threads)
