#pragma once

#include <vector>

#include "order/lane_map.h"
#include "order/mix_state.h"

namespace riomaster {

// What a source of a mix draws from in its last turn.
//
// When a turn ends, some lanes have drawn a little more than others. The passes then count as
// consumed up to the furthest draw, and the records that were passed over are owed. So its lanes
// hold the owed records, the rest of the current pass, and then all later passes, end to end.
class TurnLaneMap final : public LaneMap {
 public:
  // The source must have a turn.
  explicit TurnLaneMap(SourceState source);

  // Ends the source's last turn and starts `next`. Forgets the turns that no longer matter.
  static Status StartTurn(SourceState& source, const Turn& next);

  uint64_t lanes() const override { return cuts_.back().lanes; }
  uint64_t size() const override { return ~uint64_t{0}; }
  void VisitRows(uint64_t lane, Run rows, Visit visit) const override;
  double cost() const override {
    return LookupsPerRecord(cuts_, start_.dataset.records - ConsumedBy(cuts_));
  }
  Checkpoint BaseOf(uint64_t pass) const override { return source_.StartOf(pass); }
  const Checkpoint& start() const override { return start_; }

  // The first pass from which nothing is drawn after so many positions of the last turn.
  uint64_t FirstUntouchedPass(uint64_t positions) const;
  // The most positions of the last turn that draw nothing from that pass, which is untouched after
  // `known` of them.
  uint64_t PositionsBefore(uint64_t pass, uint64_t known) const;

 private:
  struct Owed {
    uint64_t pass;
    uint64_t record;  // In that pass's sequence.
  };

  uint64_t owed() const { return repaid_ + owed_.size(); }
  // The records before the first that is not owed, with the passes end to end.
  uint64_t reached() const { return source_.RecordsBefore(pass_) + ConsumedBy(cuts_); }
  // Returns whether it has drawn all that was owed before it.
  bool EndTurn(const Turn& turn);

  SourceState source_;
  Checkpoint start_;
  uint64_t pass_;
  std::vector<Cut> cuts_;
  uint64_t repaid_;
  std::vector<Owed> owed_;
};

}  // namespace riomaster
