riomaster_library(core
  SOURCES checks.cc core.cc job_board.cc rules.cc
          ledger/datasets.cc ledger/journal.cc ledger/pace.cc ledger/pass.cc ledger/results.cc
          ledger/roster.cc ledger/state.cc
          loaders/checkpoint_view.cc loaders/growth.cc loaders/loader_board.cc
          loaders/loader_reports.cc loaders/restore.cc
          trainers/blame.cc trainers/dispatcher.cc trainers/leases.cc trainers/locality.cc
          trainers/membership.cc trainers/poll_queue.cc trainers/tails.cc trainers/trainer_info.cc
          trainers/triage.cc
          views/forecast.cc views/page_view.cc views/skipped_view.cc views/status_view.cc
          views/throughput.cc views/trainers_view.cc
  PUBLIC riomaster::protocol absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::node_hash_map
  PRIVATE fmt::fmt)

