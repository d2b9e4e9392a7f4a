riomaster_library(dataset
  SOURCES dataset.cc dataset_identity.cc indices.cc load.cc skip_limit.cc
          find/braces.cc find/choice.cc find/file_kind.cc find/glob.cc find/left_out.cc
          find/name_pattern.cc find/object_glob.cc find/shard_names.cc find/side_files.cc
          find/splits.cc find/tables.cc
          growth/growth.cc growth/subset.cc growth/unfinished.cc
          index/index_cache.cc index/index_file.cc index/shared_scan.cc
  PUBLIC riomaster::recordio
  PRIVATE absl::strings fmt::fmt Threads::Threads)
