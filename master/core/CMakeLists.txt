riomaster_library(core
  SOURCES checkpoints.cc core.cc datasets.cc dispatch.cc job.cc leases.cc locality.cc membership.cc
          pass.cc polls.cc report.cc results.cc roster.cc state.cc survey.cc trainers.cc
  PUBLIC riomaster::dataset riomaster::protocol absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::node_hash_map
  PRIVATE fmt::fmt)
# One request passes through most of these files, so they are compiled as one, for inlining.
set_target_properties(riomaster_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
