# What the libraries of a trainer need. The installed package reads this file too.
#
# Nothing here fails at once, so that one message can name all that is missing.
set(riomaster_missing "")
set(riomaster_dev_packages "")

# `found` is the variable that says whether Debian's `package`, or its equivalent, is there.
macro(riomaster_need package found)
  list(APPEND riomaster_dev_packages ${package})
  if(NOT ${found})
    list(APPEND riomaster_missing ${package})
  endif()
endmacro()

macro(riomaster_find package name)
  if(NOT riomaster_lacks_compiler)
    find_package(${name} ${ARGN} QUIET)
  endif()
  riomaster_need(${package} ${name}_FOUND)
endmacro()

function(riomaster_advice variable)
  list(JOIN riomaster_missing " " names)
  set(versions "")
  if(names MATCHES "boost|curl")
    set(versions " (Boost from 1.81 on, libcurl from 7.87 on)")
  endif()
  # CMake wraps no line that starts with a space.
  set(${variable}
    " riomaster needs more packages${versions}. On Debian 12: sudo apt-get install ${names}"
    PARENT_SCOPE)
endfunction()

if(riomaster_lacks_compiler)
  set(riomaster_missing g++)
endif()
riomaster_find(libc6-dev Threads)
riomaster_find(libboost-json1.81-dev Boost 1.81 CONFIG COMPONENTS json)
riomaster_find(libabsl-dev absl CONFIG)
riomaster_find(libfmt-dev fmt CONFIG)
riomaster_find(libsnappy-dev Snappy CONFIG)
riomaster_find(zlib1g-dev ZLIB)
riomaster_find(libzstd-dev zstd CONFIG)
riomaster_find(libssl-dev OpenSSL)
riomaster_find(libcurl4-openssl-dev CURL 7.87)
riomaster_find(libpugixml-dev pugixml CONFIG)

find_path(ISAL_INCLUDE_DIR isa-l/crc.h)
find_library(ISAL_LIBRARY isal)
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  set(isal_FOUND TRUE)
endif()
riomaster_need(libisal-dev isal_FOUND)
if(isal_FOUND AND NOT TARGET isal::isal)
  add_library(isal::isal UNKNOWN IMPORTED)
  set_target_properties(isal::isal PROPERTIES
    IMPORTED_LOCATION ${ISAL_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${ISAL_INCLUDE_DIR})
endif()
