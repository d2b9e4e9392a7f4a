riomaster_library(server
  SOURCES console.cc guard.cc http_connection.cc http_server.cc master.cc service.cc startup.cc
  PUBLIC riomaster::core riomaster::store
  PRIVATE absl::strings fmt::fmt OpenSSL::Crypto spdlog::spdlog Threads::Threads)
