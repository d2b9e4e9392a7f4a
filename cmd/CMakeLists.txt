riomaster_library(cli
  SOURCES flags.cc program.cc record_output.cc
  PUBLIC riomaster::base fmt::fmt
  PRIVATE absl::strings)
target_compile_definitions(riomaster_cli PRIVATE RIOMASTER_VERSION="${PROJECT_VERSION}")

function(riomaster_program name library)
  riomaster_executable(riomaster_${name}_main
    SOURCES ${name}.cc ${ARGN}
    LIBRARIES riomaster::cli ${library})
  set_target_properties(riomaster_${name}_main PROPERTIES OUTPUT_NAME ${name})
endfunction()

riomaster_program(master riomaster::server)
riomaster_program(recordio riomaster::client
  pack_input.cc recordio_index.cc recordio_pictures.cc recordio_read.cc recordio_write.cc)
riomaster_program(trainer riomaster::client)
