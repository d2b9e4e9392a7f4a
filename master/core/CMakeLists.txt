riomaster_library(core
  SOURCES blame.cc checkpoint_view.cc checks.cc core.cc datasets.cc dispatcher.cc forecast.cc
          growth.cc job_board.cc journal.cc leases.cc loader_board.cc loader_reports.cc locality.cc
          membership.cc pace.cc page_view.cc pass.cc poll_queue.cc restore.cc results.cc roster.cc
          rules.cc skipped_view.cc state.cc status_view.cc tails.cc throughput.cc trainer_info.cc
          trainers_view.cc triage.cc
  PUBLIC riomaster::protocol absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::node_hash_map
  PRIVATE fmt::fmt)

