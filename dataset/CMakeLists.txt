riomaster_library(dataset
  SOURCES braces.cc checkpoint.cc choice.cc dataset.cc glob.cc growth.cc index_cache.cc
          index_file.cc lanes.cc left_out.cc load.cc loader_state.cc mix_rule.cc mix_state.cc
          name_pattern.cc notes.cc object_glob.cc sequence.cc shard_names.cc sighting.cc
          skip_limit.cc source_course.cc splits.cc subset.cc tables.cc unfinished.cc
  PUBLIC riomaster::recordio absl::function_ref
  PRIVATE absl::strings fmt::fmt Threads::Threads)
