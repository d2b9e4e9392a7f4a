find_package(benchmark CONFIG REQUIRED)

riomaster_executable(bench_load SOURCES load.cc dialects.cc LIBRARIES riomaster::cli)
riomaster_executable(bench_baseline SOURCES baseline.cc LIBRARIES riomaster::base Threads::Threads)
riomaster_executable(bench_micro SOURCES micro.cc
  LIBRARIES riomaster::core benchmark::benchmark_main fmt::fmt isal::isal Snappy::snappy zstd::libzstd_shared)
