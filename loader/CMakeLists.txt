riomaster_library(loader
  SOURCES arena.cc chunk_pool.cc damage_log.cc file_choice.cc file_source.cc lane_batch.cc
          lane_count.cc lane_downloads.cc lane_loader.cc lane_reader.cc machine_agreement.cc
          machine_index.cc master_source.cc mix_loader.cc mix_options.cc mix_position.cc planner.cc
          position.cc rank.cc reporter.cc shared_chunks.cc
  PUBLIC riomaster::client
  PRIVATE fmt::fmt Threads::Threads)

# A trainer names one target, riomaster::client, whichever way it reads.
target_link_libraries(riomaster_client INTERFACE riomaster::loader)
