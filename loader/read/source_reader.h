#pragma once

#include "loader/read/arena.h"
#include "loader/read/copies.h"
#include "loader/read/lane_batch.h"
#include "loader/source.h"

namespace riomaster {

// What the readers of a rank have in common. It outlives them.
struct Reading {
  const Deal& deal;
  const Dealer& start;  // Only for their constructors, like `deal`.
  const std::vector<Source>& sources;
  const ClientOptions& client;
  const LaneLoaderOptions& options;
  const std::shared_ptr<Arena>& arena;
  std::shared_ptr<Copies> copies;
};

// Gives a rank what it draws from the sources of one kind. After an error a call can be repeated.
class SourceReader {
 public:
  virtual ~SourceReader() = default;

  // Comes before each step.
  virtual Status Prepare() { return {}; }
  // How many of the rank's positions it wants to know of beyond the step.
  virtual uint64_t horizon() const { return 0; }
  // Hears of each draw, in order. It may put off one that is not `needed` yet, and return false.
  virtual StatusOr<bool> Expect(Dealer::Draw draw, bool needed) = 0;
  // Adds the oldest of those to the batch.
  virtual Status Take(uint64_t position, LaneBatch& batch) = 0;
};

}  // namespace riomaster
