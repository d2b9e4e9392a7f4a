#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "riomaster/checkpoint.h"
#include "riomaster/loader.h"
#include "riomaster/messages.h"

namespace riomaster {

// Which rank takes which positions at each step of what a checkpoint leaves of a pass. It has no
// I/O, and is a function of the checkpoint and the shape alone. So all ranks compute the same plan,
// and a job that is resumed in the same shape gets the same batches.
//
// Each rank's share of the pass is fixed at the start. It takes whole parts, in order, and only the
// one that completes its share is cut.
class Plan {
 public:
  struct Lane {
    uint64_t number;  // Within its rank.
    std::shared_ptr<const Task> part;
    TaskRun rest;
  };
  using NextPart = std::function<StatusOr<Task>()>;
  using Draw = std::function<Status(const Lane&)>;

  // `next_part` gives the parts that GetPlan lists, which have `records` records in all.
  static StatusOr<Plan> Start(const PlanShape& shape, const Checkpoint& from, uint64_t records,
                              NextPart next_part);

  bool done() const { return steps_left_ == 0; }
  // Calls `draw` for each position that `rank` takes in this step: the first of the lane's rest.
  Status Step(uint64_t rank, const Draw& draw);
  PlanPosition position() const;

 private:
  struct Rank {
    std::vector<Lane> lanes;
    uint64_t left = 0;
    uint64_t unassigned = 0;  // Of `left`, what is in no lane yet.
  };

  Plan(const PlanShape& shape, uint64_t key, NextPart next_part)
      : shape_(shape), key_(key), next_part_(std::move(next_part)) {}
  StatusOr<Lane> Take(uint64_t number, uint64_t& wanted);
  size_t ChooseLane(uint64_t rank) const;
  Status DropTail();

  PlanShape shape_;
  uint64_t key_;
  NextPart next_part_;
  std::vector<Rank> ranks_;
  uint64_t steps_left_ = 0;
  uint64_t parts_taken_ = 0;
  std::optional<Lane> cut_off_;
  uint64_t to_drop_ = 0;
  std::vector<TaskRun> dropped_;
};

// What is consumed at `position` of a plan from `from`. Of `damage`, which may overlap and reach
// ahead, just the consumed positions count.
Checkpoint Advance(const Checkpoint& from, const PlanPosition& position,
                   std::vector<SkippedRun> damage);

}  // namespace riomaster
