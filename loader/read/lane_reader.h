#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "loader/read/source_reader.h"

namespace riomaster {

// Makes one rank's batches: it walks the rank's positions, and has each read by its source.
class LaneReader {
 public:
  // `sources` and `client` must outlive it.
  LaneReader(const Deal& deal, Run positions, const std::vector<Source>& sources,
             const ClientOptions& client, const LaneLoaderOptions& options,
             const std::shared_ptr<Arena>& arena);

  // Nothing at the end. After an error it can be called again.
  StatusOr<std::optional<LaneBatch>> Next();

 private:
  Status LookAhead(uint64_t step_end);

  const uint64_t rank_;
  const uint64_t ranks_;
  const uint64_t step_positions_;
  const uint64_t end_;
  const uint64_t key_;
  const uint64_t consumed_before_;
  std::vector<std::unique_ptr<SourceReader>> readers_;
  std::vector<SourceReader*> of_part_;

  Dealer ahead_;                     // At the next position that no reader expects yet.
  std::deque<SourceReader*> dealt_;  // For the positions before that one, from `next_` on.
  uint64_t next_;                    // This rank's next position.
  uint64_t step_begin_;
  LaneBatch batch_;  // That is being made.
};

}  // namespace riomaster
