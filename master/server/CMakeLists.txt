# The status page's files become the entries of a table: path and text.
foreach(file index.html page.css page.js datasets.js dom.js job.js lists.js parts.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
  file(READ page/${file} text)
  string(APPEND entries "PageFile{\"/${file}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/page_files.inc CONTENT "@entries@" @ONLY)

riomaster_library(server
  SOURCES candidate.cc console.cc damage_check.cc guard.cc http_connection.cc http_server.cc
          leader.cc master.cc missing_files.cc pages.cc resume.cc service.cc startup.cc wire.cc
  PUBLIC riomaster::core riomaster::store
  PRIVATE absl::strings fmt::fmt OpenSSL::SSL spdlog::spdlog Threads::Threads)
target_include_directories(riomaster_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
