riomaster_library(cli
  SOURCES flags.cc program.cc record_output.cc
  PUBLIC riomaster::base fmt::fmt
  PRIVATE absl::strings)
target_compile_definitions(riomaster_cli PRIVATE RIOMASTER_VERSION="${PROJECT_VERSION}")

riomaster_library(serve SOURCES serve.cc PUBLIC riomaster::cli PRIVATE riomaster::server)
riomaster_library(read SOURCES read.cc PUBLIC riomaster::cli PRIVATE riomaster::client)
riomaster_library(cache SOURCES cache.cc PUBLIC riomaster::cli PRIVATE riomaster::io)
riomaster_library(map SOURCES map.cc PUBLIC riomaster::cli)
riomaster_library(status SOURCES status.cc status_text.cc PUBLIC riomaster::cli PRIVATE riomaster::client)
riomaster_library(file_verbs
  SOURCES files/chosen_files.cc files/index.cc files/inspect.cc files/pack_input.cc
          files/picture_classes.cc files/pictures.cc files/verbs.cc files/verify_parquet.cc
          files/write.cc
  PUBLIC riomaster::cli
  PRIVATE riomaster::client)

function(riomaster_program name)
  riomaster_executable(riomaster_${name}_main SOURCES main/${name}.cc LIBRARIES ${ARGN})
  set_target_properties(riomaster_${name}_main PROPERTIES OUTPUT_NAME ${name})
  set(riomaster_programs ${riomaster_programs} riomaster_${name}_main PARENT_SCOPE)
endfunction()

riomaster_program(riomaster riomaster::map riomaster::serve riomaster::read riomaster::status
  riomaster::cache riomaster::file_verbs)
riomaster_program(master riomaster::serve)
set(riomaster_programs ${riomaster_programs} PARENT_SCOPE)
