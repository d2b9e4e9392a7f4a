#include "loader/plan.h"

#include <algorithm>

#include "dataset/order.h"

namespace riomaster {

StatusOr<Plan> Plan::Start(const PlanShape& shape, const Checkpoint& from, uint64_t records,
                           NextPart next_part) {
  Plan plan(shape, Mix(from.order.seed, from.pass), std::move(next_part));
  const uint64_t full_steps = records / (shape.ranks * shape.batch_size);
  uint64_t tail = records % (shape.ranks * shape.batch_size);
  if (shape.drop_last) std::swap(tail, plan.to_drop_);
  plan.steps_left_ = full_steps + (tail > 0 ? 1 : 0);
  for (uint64_t rank = 0; rank < shape.ranks; ++rank) {
    const uint64_t share =
        full_steps * shape.batch_size + (tail + shape.ranks - 1 - rank) / shape.ranks;
    plan.ranks_.push_back({{}, share, share});
  }
  for (uint64_t number = 0; number < shape.lanes; ++number) {
    for (Rank& rank : plan.ranks_) {
      if (rank.unassigned == 0) continue;
      RIO_ASSIGN_OR_RETURN(rank.lanes.emplace_back(), plan.Take(number, rank.unassigned));
    }
  }
  if (plan.done()) RIO_RETURN_IF_ERROR(plan.DropTail());
  return plan;
}

// The next run, of at most `wanted` positions, which it counts down.
StatusOr<Plan::Lane> Plan::Take(uint64_t number, uint64_t& wanted) {
  if (!cut_off_) {
    RIO_ASSIGN_OR_RETURN(Task task, next_part_());
    ++parts_taken_;
    const TaskRun run{task.id, task.position, task.position + task.records};
    cut_off_ = {0, std::make_shared<const Task>(std::move(task)), run};
  }
  Lane lane{number, cut_off_->part, cut_off_->rest};
  lane.rest.end = lane.rest.begin + std::min(lane.rest.size(), wanted);
  wanted -= lane.rest.size();
  cut_off_->rest.begin = lane.rest.end;
  if (cut_off_->rest.size() == 0) cut_off_.reset();
  return lane;
}

size_t Plan::ChooseLane(uint64_t rank) const {
  const auto& [lanes, left, unassigned] = ranks_[rank];
  if (lanes.size() == 1) return 0;
  const uint64_t random = Mix(key_ + rank, left);
  if (unassigned > 0) return random % lanes.size();
  // The last lanes are drawn from by their sizes, so that the pass is mixed to its end.
  size_t lane = 0;
  for (uint64_t nth = random % left; nth >= lanes[lane].rest.size(); ++lane)
    nth -= lanes[lane].rest.size();
  return lane;
}

Status Plan::Step(uint64_t rank, const Draw& draw) {
  for (uint64_t each = 0; each < shape_.ranks; ++each) {
    auto& [lanes, left, unassigned] = ranks_[each];
    for (uint64_t count = std::min(shape_.batch_size, left); count > 0; --count, --left) {
      const auto lane = lanes.begin() + static_cast<ptrdiff_t>(ChooseLane(each));
      if (each == rank) RIO_RETURN_IF_ERROR(draw(*lane));
      if (++lane->rest.begin < lane->rest.end) continue;
      if (unassigned == 0) {
        lanes.erase(lane);
      } else {
        RIO_ASSIGN_OR_RETURN(*lane, Take(lane->number, unassigned));
      }
    }
  }
  return --steps_left_ == 0 ? DropTail() : Status();
}

Status Plan::DropTail() {
  while (to_drop_ > 0) {
    RIO_ASSIGN_OR_RETURN(const Lane lane, Take(0, to_drop_));
    dropped_.push_back(lane.rest);
  }
  return {};
}

PlanPosition Plan::position() const {
  PlanPosition position{parts_taken_, {}, dropped_};
  // In the order in which Start() deals them out again.
  for (uint64_t number = 0; number < shape_.lanes; ++number) {
    for (const Rank& rank : ranks_) {
      if (number < rank.lanes.size()) position.open.push_back(rank.lanes[number].rest);
    }
  }
  if (cut_off_) position.open.push_back(cut_off_->rest);
  return position;
}

Checkpoint Advance(const Checkpoint& from, const PlanPosition& position,
                   std::vector<SkippedRun> damage) {
  Checkpoint to{from.dataset, from.order, from.pass, {}, position.open};
  const uint64_t old_parts = std::min<uint64_t>(position.parts_taken, from.remaining.size());
  to.remaining.insert(to.remaining.end(),
                      from.remaining.begin() + static_cast<ptrdiff_t>(old_parts),
                      from.remaining.end());

  const std::vector<Run> all = {{0, from.dataset.tasks()}};
  std::vector<Run> unstarted;
  uint64_t new_tasks = position.parts_taken - old_parts;
  for (const Run& slots : Without(all, from.started)) {
    if (new_tasks < slots.size()) unstarted.push_back({slots.begin + new_tasks, slots.end});
    new_tasks -= std::min(new_tasks, slots.size());
  }
  to.started = Without(all, unstarted);

  std::vector<SkippedRun>& skips = damage;
  skips.insert(skips.end(), from.skipped.begin(), from.skipped.end());
  for (const TaskRun& run : position.dropped)
    skips.push_back({run, SkipCause::kDropped, "drop_last"});
  if (skips.empty()) return to;
  std::ranges::sort(skips, {}, &SkippedRun::run);
  std::vector<TaskRun> remaining = to.remaining;
  std::ranges::sort(remaining);
  const PassOrder order(from.order, from.pass, from.dataset.tasks());
  for (SkippedRun& skip : skips) {
    TaskRun& run = skip.run;
    const uint64_t slot = order.SlotOf(run.task);
    if (Without({{slot, slot + 1}}, unstarted).empty()) continue;
    const auto open =
        std::ranges::upper_bound(remaining, std::pair(run.task, run.begin), {},
                                 [](const TaskRun& r) { return std::pair(r.task, r.end); });
    if (open != remaining.end() && open->task == run.task) run.end = std::min(run.end, open->begin);
    SkippedRun* last = !to.skipped.empty() && to.skipped.back().run.task == run.task
                           ? &to.skipped.back()
                           : nullptr;
    if (last != nullptr) run.begin = std::max(run.begin, last->run.end);
    if (run.begin >= run.end) continue;
    if (last != nullptr && last->run.end == run.begin && last->cause == skip.cause &&
        last->reason == skip.reason) {
      last->run.end = run.end;
    } else {
      to.skipped.push_back(std::move(skip));
    }
  }
  return to;
}

}  // namespace riomaster
