riomaster_library(dataset
  SOURCES braces.cc choice.cc dataset.cc dataset_identity.cc glob.cc growth.cc index_cache.cc
          index_file.cc left_out.cc load.cc name_pattern.cc notes.cc object_glob.cc shard_names.cc
          sighting.cc skip_limit.cc splits.cc subset.cc tables.cc unfinished.cc
  PUBLIC riomaster::recordio
  PRIVATE absl::strings fmt::fmt Threads::Threads)
