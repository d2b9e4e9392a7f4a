#include "master/core/checkpoint_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "master/core/checks.h"
#include "master/core/planted_bug.h"
#include "master/core/rules.h"
#include "protocol/task.h"

namespace riomaster {
namespace {

uint64_t SlotsIn(const std::vector<Run>& runs) {
  uint64_t slots = 0;
  for (const Run& run : runs) slots += run.size();
  return slots;
}

// One page of what the checkpoint leaves: its remaining runs as it lists them, then the new tasks.
std::vector<Task> PlanPage(const Dataset& data, const Checkpoint& checkpoint, uint64_t start,
                           uint64_t max_tasks) {
  const PassOrder order(checkpoint.order, checkpoint.pass, data.tasks());
  std::vector<Task> tasks;
  uint64_t spans = 0;
  const auto has_room = [&] {
    return tasks.size() < std::min(max_tasks, kMaxTasksPerReply) && spans < kMaxSpansPerReply;
  };
  const auto add = [&](const TaskRun& run) {
    spans += tasks.emplace_back(TaskOf(data, order, run, /*span_per_chunk=*/true)).spans.size();
  };
  if (RIO_PLANTED_BUG(plan_forgets_begun_tasks)) start += checkpoint.remaining.size();
  for (uint64_t i = start; i < checkpoint.remaining.size() && has_room(); ++i)
    add(checkpoint.remaining[i]);
  start -= std::min<uint64_t>(start, checkpoint.remaining.size());
  for (const Run& slots : Without({{0, data.tasks()}}, checkpoint.started)) {
    for (uint64_t slot = slots.begin + start; slot < slots.end && has_room(); ++slot) {
      add({order.TaskAt(slot), 0, data.RecordsOfTask(order.TaskAt(slot))});
    }
    start -= std::min(start, slots.size());
  }
  return tasks;
}

}  // namespace

StatusOr<GetCheckpointReply> GetCheckpoint(const State& state,
                                           const GetCheckpointRequest& request) {
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state, request.dataset));
  PassImage image = dataset->pass.Image();
  Checkpoint checkpoint{dataset->definition.identity, image.order, image.number,
                        std::move(image.started)};
  for (const Part& part : image.remaining) {
    // How a task was split among trainers is no part of what is consumed.
    std::vector<TaskRun>& runs = checkpoint.remaining;
    if (!runs.empty() && runs.back().task == part.run.task && runs.back().end == part.run.begin) {
      runs.back().end = part.run.end;
    } else {
      runs.push_back(part.run);
    }
  }
  for (const SkippedRun& skipped : image.skipped)
    checkpoint.skipped.push_back({skipped.run, skipped.cause});
  return GetCheckpointReply{EncodeCheckpoint(checkpoint)};
}

StatusOr<GetPlanReply> GetPlan(const State& state, const CoreOptions& options,
                               const GetPlanRequest& request) {
  RIO_RETURN_IF_ERROR(CheckJob(options, request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state, request.dataset));
  if (!request.trainer.empty()) {
    RIO_RETURN_IF_ERROR(CheckMayOwn(*dataset, request.trainer, /*claimed=*/false));
    if (state.job().restore_needed && state.MovesModel(dataset->name()))
      return kMemberLost(WhyHeld(state, options, nullptr));
  }
  RIO_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                       ParseCheckpoint(request.checkpoint, *dataset, options));
  GetPlanReply reply{.state = std::string(kStateOk), .owned = !dataset->meta.owner.empty()};
  if (!request.checkpoint) reply.checkpoint = EncodeCheckpoint(checkpoint);
  const Trainer* trainer = state.FindTrainer(request.trainer);
  if (const std::optional<Stop> stop = StopAfter(state, options, *dataset, checkpoint.pass)) {
    reply.state = kStateStopped;
    reply.reason = stop->reason;
  } else if (IsHeld(state, options, trainer, request.dataset)) {
    reply.state = kStateWait;
    reply.reason = WhyHeld(state, options, trainer);
  } else {
    reply.tasks = PlanPage(dataset->data(), checkpoint, request.start, request.max_tasks);
    if (request.start > 0) return reply;
    reply.records = dataset->data().records() - StartedRecords(*dataset, checkpoint);
    for (const TaskRun& run : checkpoint.remaining) *reply.records += run.size();
  }
  return reply;
}

StatusOr<Checkpoint> ParseCheckpoint(const std::optional<std::string>& text,
                                     const DatasetState& dataset, const CoreOptions& options) {
  const bool is_eval = dataset.name() == kEvalDataset;
  if (!text) return Checkpoint{dataset.definition.identity, is_eval ? Order() : options.order};
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, DecodeCheckpoint(*text));
  std::string difference = DescribeDifference(checkpoint.dataset, dataset.definition.identity);
  if (difference.empty() && is_eval && checkpoint.order.shuffle) difference = "it is shuffled";
  if (!difference.empty()) {
    return kCheckpointMismatch(
        fmt::format("the checkpoint does not fit dataset {} ({})", dataset.name(), difference));
  }
  const auto fits = [&](const TaskRun& run) {
    return run.end <= dataset.data().RecordsOfTask(run.task);
  };
  if (!std::ranges::all_of(checkpoint.remaining, fits) ||
      !std::ranges::all_of(checkpoint.skipped, fits, &SkippedRun::run)) {
    return kBadCheckpoint("the checkpoint is damaged: a run reaches past its task");
  }
  return checkpoint;
}

uint64_t StartedRecords(const DatasetState& dataset, const Checkpoint& checkpoint) {
  const Dataset& data = dataset.data();
  const PassOrder order(checkpoint.order, checkpoint.pass, data.tasks());
  const auto records_in = [&](const std::vector<Run>& runs) {
    uint64_t records = 0;
    for (const Run& slots : runs) {
      if (!checkpoint.order.shuffle || slots.size() == data.tasks()) {
        records += data.RecordsOfTasks(slots.begin, slots.end);
        continue;
      }
      for (uint64_t slot = slots.begin; slot < slots.end; ++slot)
        records += data.RecordsOfTask(order.TaskAt(slot));
    }
    return records;
  };
  // An owner's checkpoints come often, and differ little from the last.
  if (checkpoint.order == dataset.pass.order() && checkpoint.pass == dataset.pass.number()) {
    const PassImage now = dataset.pass.Image();
    const std::vector<Run> more = Without(checkpoint.started, now.started);
    const std::vector<Run> fewer = Without(now.started, checkpoint.started);
    if (SlotsIn(more) + SlotsIn(fewer) < SlotsIn(checkpoint.started)) {
      return now.started_records + records_in(more) - records_in(fewer);
    }
  }
  return records_in(checkpoint.started);
}

}  // namespace riomaster
