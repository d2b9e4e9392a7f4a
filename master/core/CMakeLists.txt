riomaster_library(core
  SOURCES core.cc datasets.cc dispatch.cc leases.cc pass.cc report.cc state.cc trainers.cc
  PUBLIC riomaster::dataset riomaster::protocol absl::btree absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
  PRIVATE fmt::fmt)
