riomaster_library(cli
  SOURCES flags.cc program.cc record_output.cc
  PUBLIC riomaster::base fmt::fmt
  PRIVATE absl::strings)
target_compile_definitions(riomaster_cli PRIVATE RIOMASTER_VERSION="${PROJECT_VERSION}")

riomaster_library(serve SOURCES serve.cc PUBLIC riomaster::cli PRIVATE riomaster::server)
riomaster_library(read SOURCES read.cc PUBLIC riomaster::cli PRIVATE riomaster::client)
riomaster_library(status SOURCES status.cc status_text.cc PUBLIC riomaster::cli PRIVATE riomaster::client)
riomaster_library(file_verbs
  SOURCES chosen_files.cc pack_input.cc picture_classes.cc recordio.cc recordio_index.cc
          recordio_pictures.cc recordio_read.cc recordio_write.cc verify_parquet.cc
  PUBLIC riomaster::cli
  PRIVATE riomaster::client)

function(riomaster_program name)
  riomaster_executable(riomaster_${name}_main SOURCES main/${name}.cc LIBRARIES ${ARGN})
  set_target_properties(riomaster_${name}_main PROPERTIES OUTPUT_NAME ${name})
  set(riomaster_programs ${riomaster_programs} riomaster_${name}_main PARENT_SCOPE)
endfunction()

riomaster_program(riomaster riomaster::serve riomaster::read riomaster::status riomaster::file_verbs)
riomaster_program(master riomaster::serve)
set(riomaster_programs ${riomaster_programs} PARENT_SCOPE)
