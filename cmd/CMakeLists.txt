riomaster_library(cli
  SOURCES flags.cc program.cc record_output.cc
  PUBLIC riomaster::base fmt::fmt
  PRIVATE absl::strings)
target_compile_definitions(riomaster_cli PRIVATE RIOMASTER_VERSION="${PROJECT_VERSION}")

function(riomaster_program name library)
  add_executable(riomaster_${name}_main ${name}.cc ${ARGN})
  set_target_properties(riomaster_${name}_main PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(riomaster_${name}_main PRIVATE riomaster::cli ${library})
endfunction()

riomaster_program(master riomaster::server)
riomaster_program(recordio riomaster::client recordio_read.cc recordio_write.cc)
riomaster_program(trainer riomaster::client)
