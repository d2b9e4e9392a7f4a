find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
set(RIOMASTER_SEEDS 3000 CACHE STRING "How many seeds the simulation test runs")

add_subdirectory(fuzz)
add_subdirectory(simulation)

riomaster_executable(unit_tests
  SOURCES unit/activity_test.cc unit/core_parts_test.cc unit/core_test.cc unit/durability_test.cc
          unit/fuzz_corpus_test.cc unit/job_test.cc unit/recordio_test.cc
          unit/flags_test.cc unit/lanes_test.cc unit/mix_test.cc unit/storage_test.cc
          unit/store_test.cc
  LIBRARIES riomaster::cli riomaster::client riomaster::server riomaster::fuzz_targets GTest::gmock_main)
target_compile_definitions(unit_tests PRIVATE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

# By themselves, so that TSan has little to build.
riomaster_executable(threads_tests SOURCES unit/threads_test.cc
  LIBRARIES riomaster::client riomaster::server GTest::gmock_main)
target_compile_options(threads_tests PRIVATE -O0)
gtest_discover_tests(threads_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

add_library(faulty_reads MODULE support/faulty_reads.cc)
target_compile_features(faulty_reads PRIVATE cxx_std_20)
target_link_libraries(faulty_reads PRIVATE ${CMAKE_DL_LIBS})
