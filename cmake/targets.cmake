add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Two misfire inside the standard library when optimising, and the third in unity builds.
  add_compile_options(-Wno-maybe-uninitialized -Wno-restrict -Wno-subobject-linkage -fno-semantic-interposition)
endif()
if(RIOMASTER_SANITIZE)
  add_compile_options(-fsanitize=${RIOMASTER_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${RIOMASTER_SANITIZE})
endif()
if(RIOMASTER_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Defines the static library riomaster::<name>. Includes are relative to the project's root or
# to include/.
function(riomaster_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(riomaster_${name} STATIC ${ARG_SOURCES})
  add_library(riomaster::${name} ALIAS riomaster_${name})
  target_compile_features(riomaster_${name} PUBLIC cxx_std_20)
  target_include_directories(riomaster_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(riomaster_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

function(riomaster_executable name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
endfunction()
