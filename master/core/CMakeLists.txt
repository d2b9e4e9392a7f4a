riomaster_library(core
  SOURCES checkpoints.cc core.cc datasets.cc dispatch.cc job.cc leases.cc locality.cc membership.cc
          pass.cc polls.cc report.cc results.cc roster.cc state.cc survey.cc trainers.cc
  PUBLIC riomaster::dataset riomaster::protocol absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::node_hash_map
  PRIVATE fmt::fmt)

