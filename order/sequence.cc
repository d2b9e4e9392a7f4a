#include "order/sequence.h"

#include <fmt/format.h>

#include <algorithm>

#include "order/checkpoint_text.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// Appends to sorted runs, and joins neighbours.
template <class Runs>
void AppendRun(Runs& runs, const typename Runs::value_type& run) {
  if (!runs.empty() && runs.back().end == run.begin) {
    runs.back().end = run.end;
  } else {
    runs.push_back(run);
  }
}

// Appends the parts of `skipped` that are not among the sorted runs of `open`.
void AddOutside(SkippedRun skipped, const std::vector<TaskRun>& open,
                std::vector<SkippedRun>& out) {
  const auto [task, begin, end] = skipped.run;
  auto next = std::ranges::upper_bound(open, std::pair(task, begin), {}, [](const TaskRun& run) {
    return std::pair(run.task, run.end);
  });
  for (uint64_t at = begin; at < end; ++next) {
    const TaskRun gap = next != open.end() && next->task == task ? *next : TaskRun{task, end, end};
    skipped.run = {task, at, std::min(gap.begin, end)};
    if (gap.begin > at) out.push_back(skipped);
    at = gap.end;
    if (next == open.end()) break;
  }
}

}  // namespace

Status CheckFits(const Checkpoint& checkpoint, const DatasetIdentity& identity, const Dataset& data,
                 const std::string& name, bool grows) {
  if (const std::string difference = DescribeDifference(checkpoint.dataset, identity);
      !difference.empty()) {
    return kCheckpointMismatch(fmt::format(
        "the checkpoint does not fit dataset {} ({}){}", name, difference,
        grows ? ": a file that its pass began with is gone or has changed. Put it back, or give up "
                "that pass: call set_epoch() for the next, or in a mix give the source a new name"
              : ""));
  }
  const auto fits = [&](const TaskRun& run) { return run.end <= data.RecordsOfTask(run.task); };
  if (std::ranges::all_of(checkpoint.remaining, fits) &&
      std::ranges::all_of(checkpoint.skipped, fits, &SkippedRun::run))
    return {};
  return DamagedCheckpoint("a run reaches past its task");
}

PassSequence::PassSequence(std::shared_ptr<const Dataset> data, Checkpoint base)
    : data_(std::move(data)),
      base_(std::move(base)),
      order_(base_.order, base_.pass, data_->tasks()),
      unstarted_(Without({{0, data_->tasks()}}, base_.started)) {
  for (const TaskRun& run : base_.remaining) starts_.push_back(size() + run.size());
  for (const Run& slots : unstarted_) {
    first_part_.push_back(starts_.size() - 1);
    for (uint64_t slot = slots.begin; slot < slots.end; ++slot)
      starts_.push_back(size() + data_->RecordsOfTask(order_.TaskAt(slot)));
  }
}

size_t PassSequence::PartAt(uint64_t offset) const {
  return std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
}

TaskRun PassSequence::Part(size_t index) const {
  if (index < base_.remaining.size()) return base_.remaining[index];
  const size_t run = std::ranges::upper_bound(first_part_, index) - first_part_.begin() - 1;
  return {order_.TaskAt(unstarted_[run].begin + index - first_part_[run]), 0,
          starts_[index + 1] - starts_[index]};
}

TaskRun PassSequence::FirstRunOf(Run range) const {
  const size_t index = PartAt(range.begin);
  TaskRun run = Part(index);
  run.begin += range.begin - starts_[index];
  run.end = std::min(run.end, run.begin + range.size());
  return run;
}

std::optional<std::vector<TaskRun>> PassSequence::RestAfter(const std::vector<Cut>& cuts,
                                                            size_t most) const {
  if (size() - ConsumedBy(cuts) > most) return std::nullopt;
  std::vector<TaskRun> runs;
  Lanes(base_.order, base_.pass, size(), cuts).VisitRest([&](Run range) {
    for (; range.begin < range.end; range.begin += runs.back().size())
      runs.push_back(FirstRunOf(range));
  });
  std::ranges::sort(runs);
  std::vector<TaskRun> joined;
  for (const TaskRun& run : runs) {
    joined.empty() || joined.back().task != run.task ? joined.push_back(run)
                                                     : AppendRun(joined, run);
  }
  return joined;
}

StatusOr<Checkpoint> PassSequence::CheckpointAfter(const std::vector<Cut>& cuts,
                                                   const std::vector<SkippedRun>& skipped) const {
  uint64_t lanes = 0;
  for (const Cut& cut : cuts) lanes += cut.lanes;
  if (std::min(lanes, size() - ConsumedBy(cuts)) > kMaxRunsOfPositions) return OversizeCheckpoint();
  std::vector<Run> ranges;
  Lanes(base_.order, base_.pass, size(), cuts).VisitRest([&](Run range) {
    ranges.push_back(range);
  });
  std::ranges::sort(ranges, {}, &Run::begin);
  std::vector<Run> rest;
  for (const Run& range : ranges) AppendRun(rest, range);

  Checkpoint checkpoint{base_.dataset, base_.order, base_.pass};
  std::vector<Run> unstarted;
  for (Run range : rest) {
    while (range.begin < range.end) {
      const size_t index = PartAt(range.begin);
      const TaskRun run = FirstRunOf(range);
      if (index >= base_.remaining.size() && run.size() == starts_[index + 1] - starts_[index]) {
        AppendRun(unstarted, {order_.SlotOf(run.task), order_.SlotOf(run.task) + 1});
      } else {
        checkpoint.remaining.push_back(run);
      }
      range.begin += run.size();
    }
  }
  std::ranges::sort(checkpoint.remaining);
  checkpoint.started = Without({{0, data_->tasks()}}, unstarted);
  TaskRun last;
  for (SkippedRun skip : skipped) {
    const uint64_t slot = order_.SlotOf(skip.run.task);
    if (skip.run.task == last.task) skip.run.begin = std::max(skip.run.begin, last.end);
    if (skip.run.begin >= skip.run.end || Without({{slot, slot + 1}}, unstarted).empty()) continue;
    last = skip.run;
    AddOutside(std::move(skip), checkpoint.remaining, checkpoint.skipped);
  }
  RIO_RETURN_IF_ERROR(CheckCheckpoint(checkpoint));
  return checkpoint;
}

}  // namespace riomaster
