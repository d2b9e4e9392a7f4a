cmake_minimum_required(VERSION 3.22)
project(riomaster VERSION 0.1.0 LANGUAGES CXX)

option(RIOMASTER_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RIOMASTER_BENCH "Build the benchmarks" OFF)
option(RIOMASTER_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
set(RIOMASTER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(base)
add_subdirectory(recordio)
add_subdirectory(master)
add_subdirectory(cmd)
