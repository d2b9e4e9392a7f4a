cmake_minimum_required(VERSION 3.22)
project(count_records LANGUAGES CXX)

set(RIOMASTER_GIT "" CACHE STRING "A git URL to build riomaster from, instead of an installed one")
if(RIOMASTER_GIT)
  include(FetchContent)
  FetchContent_Declare(riomaster GIT_REPOSITORY ${RIOMASTER_GIT} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(riomaster)
else()
  find_package(riomaster 0.1 REQUIRED)
endif()

add_executable(count_records count_records.cc)
target_link_libraries(count_records PRIVATE riomaster::client)
