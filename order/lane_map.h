#pragma once

#include <absl/functional/function_ref.h>

#include "order/lanes.h"

namespace riomaster {

// A position in a source's passes.
struct PassPosition {
  uint64_t pass = 0;
  uint64_t position = 0;
};

// The records that a loader is to read of one dataset. Index i is row i / lanes() of lane
// i % lanes(). Thread-safe.
class LaneMap {
 public:
  // The run is of the sequence that BaseOf(pass) leaves.
  using Visit = absl::FunctionRef<void(uint64_t pass, Run)>;

  virtual ~LaneMap() = default;
  virtual uint64_t lanes() const = 0;
  virtual uint64_t size() const = 0;
  virtual void VisitRows(uint64_t lane, Run rows, Visit visit) const = 0;
  // As LookupsPerRecord(), of the pass with which it begins.
  virtual double cost() const = 0;
  virtual Checkpoint BaseOf(uint64_t pass) const = 0;
  // The files with which it begins, and the order.
  virtual const Checkpoint& start() const = 0;

  PassPosition At(uint64_t index) const {
    PassPosition at;
    VisitRows(index % lanes(), {index / lanes(), index / lanes() + 1}, [&](uint64_t pass, Run run) {
      at = {pass, run.begin};
    });
    return at;
  }
};

// The last cut of one pass. An index is a position of that cut.
class PassLaneMap final : public LaneMap {
 public:
  // `records` is how many `base` leaves.
  PassLaneMap(Checkpoint base, uint64_t records, const std::vector<Cut>& cuts)
      : base_(std::move(base)),
        count_(cuts.back().lanes),
        cost_(LookupsPerRecord(cuts, records - ConsumedBy(cuts))),
        lanes_(base_.order, base_.pass, records, cuts) {}

  uint64_t lanes() const override { return count_; }
  uint64_t size() const override { return lanes_.positions(); }
  void VisitRows(uint64_t lane, Run rows, Visit visit) const override {
    lanes_.VisitRows(lane, rows, [&](Run run) { visit(base_.pass, run); });
  }
  double cost() const override { return cost_; }
  Checkpoint BaseOf(uint64_t /*pass*/) const override { return base_; }
  const Checkpoint& start() const override { return base_; }

 private:
  Checkpoint base_;
  uint64_t count_;
  double cost_;
  Lanes lanes_;
};

}  // namespace riomaster
