#include "master/core/loaders/checkpoint_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "master/core/checks.h"
#include "master/core/loaders/growth.h"
#include "master/core/rules.h"
#include "order/checkpoint_text.h"
#include "protocol/task.h"

namespace riomaster {
namespace {

uint64_t SlotsIn(const std::vector<Run>& runs) {
  uint64_t slots = 0;
  for (const Run& run : runs) slots += run.size();
  return slots;
}

// The files that the checkpoint is of.
StatusOr<std::shared_ptr<const Dataset>> FitFiles(const Checkpoint& checkpoint,
                                                  const DatasetState& dataset) {
  std::shared_ptr<const Dataset> data = FilesWith(dataset, checkpoint.dataset);
  const DatasetIdentity& identity =
      data == dataset.definition.data ? dataset.definition.identity : checkpoint.dataset;
  RIO_RETURN_IF_ERROR(CheckFits(checkpoint, identity, *data, dataset.name(), dataset.grows()));
  if (dataset.name() != kEvalDataset || !checkpoint.order.shuffle || identity.indexed())
    return data;
  return kCheckpointMismatch("the checkpoint does not fit dataset eval (it is shuffled)");
}

// Whether a loader may go on in a pass: `ok`, or `wait` or `stopped` with the reason.
using Permit = std::pair<std::string_view, std::optional<std::string>>;
StatusOr<Permit> PermitFor(const State& state, const CoreOptions& options,
                           const DatasetState& dataset, const std::string& name, uint64_t pass) {
  if (!name.empty()) {
    RIO_RETURN_IF_ERROR(CheckMayOwn(dataset, name, /*claimed=*/false));
    if (state.job().restore_needed && state.MovesModel(dataset.name()))
      return kMemberLost(WhyHeld(state, options, nullptr));
  }
  if (const std::optional<Stop> stop = StopAfter(state, options, dataset, pass))
    return Permit(kStateStopped, stop->reason);
  const Trainer* trainer = state.FindTrainer(name);
  if (IsHeld(state, options, trainer, dataset.name()))
    return Permit(kStateWait, WhyHeld(state, options, trainer));
  return Permit(kStateOk, std::nullopt);
}

// Too many lanes for a checkpoint give a loader's state, which any loader takes.
std::string CheckpointOfLoader(const DatasetState& dataset, Checkpoint base,
                               const LoaderProgress& loader) {
  const std::vector<SkippedRun> skipped = std::exchange(base.skipped, {});
  std::vector<Cut> cuts = loader.cuts;
  if (loader.dropped > 0) cuts.push_back({1, loader.dropped});
  base.dataset = loader.items.value_or(base.dataset);
  if (base.dataset.in_tasks() && !loader.sizes) {
    const StatusOr<Checkpoint> checkpoint =
        PassSequence(dataset.definition.data, base).CheckpointAfter(cuts, skipped);
    if (checkpoint.ok()) return EncodeCheckpoint(*checkpoint);
  }
  return EncodeLoaderState({.base = std::move(base),
                            .cuts = cuts,
                            .unlisted_damage = dataset.pass.lost(),
                            .sizes = loader.sizes.value_or(ChunkSizes())});
}

}  // namespace

StatusOr<GetCheckpointReply> GetCheckpoint(const State& state,
                                           const GetCheckpointRequest& request) {
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state, request.dataset));
  PassImage image = dataset->pass.Image();
  if (image.loader && image.loader->mix) {
    return kBadRequest(fmt::format(
        "dataset {} is in a mix, whose exact position only its loader has: use state_dict()",
        dataset->name()));
  }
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
  if (image.loader)
    return GetCheckpointReply{CheckpointOfLoader(*dataset, std::move(checkpoint), *image.loader)};
  return GetCheckpointReply{EncodeCheckpoint(checkpoint)};
}

StatusOr<GetPlanReply> GetPlan(const State& state, const CoreOptions& options,
                               const GetPlanRequest& request) {
  RIO_RETURN_IF_ERROR(CheckJob(options, request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state, request.dataset));
  RIO_ASSIGN_OR_RETURN(const FittedCheckpoint start, ParseCheckpoint({}, *dataset, options));
  RIO_ASSIGN_OR_RETURN(const Permit permit,
                       PermitFor(state, options, *dataset, request.trainer, /*pass=*/0));
  GetPlanReply reply{std::string(permit.first), permit.second,
                     /*owned=*/!dataset->meta.owner.empty(), EncodeCheckpoint(start.checkpoint)};
  if (dataset->grows()) reply.grows = true;
  if (options.max_skipped) reply.max_skipped = options.max_skipped->text();
  return reply;
}

StatusOr<LocateRecordsReply> LocateRecords(const State& state, const CoreOptions& options,
                                           Sequences& sequences,
                                           const LocateRecordsRequest& request) {
  RIO_RETURN_IF_ERROR(CheckJob(options, request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state, request.dataset));
  RIO_ASSIGN_OR_RETURN(const FittedCheckpoint fitted,
                       ParseCheckpoint(request.checkpoint, *dataset, options));
  const auto& [base, data] = fitted;
  if (!request.read_only) {
    RIO_ASSIGN_OR_RETURN(const Permit permit,
                         PermitFor(state, options, *dataset, request.trainer, base.pass));
    if (permit.first != kStateOk)
      return LocateRecordsReply{std::string(permit.first), permit.second};
  }
  const PassSequence& sequence = sequences.Of(dataset->name(), data, base);
  for (const auto [begin, end] : request.ranges) {
    if (begin > end || end > sequence.size()) {
      return kBadRequest(
          fmt::format("field \"ranges\" has {} to {}, and the checkpoint leaves {} records", begin,
                      end, sequence.size()));
    }
  }
  return LocateRecordsReply{std::string(kStateOk), std::nullopt, sequence.size(),
                            TasksOf(sequence, request.ranges)};
}

StatusOr<FittedState> ParseLoaderState(const std::string& text, const DatasetState& dataset) {
  RIO_ASSIGN_OR_RETURN(LoaderState state, DecodeLoaderState(text));
  if (const Checkpoint base = state.base; base.dataset.view) {
    state.base = {base.dataset.WithoutView(), base.order, base.pass};
    state.unlisted_damage = state.damaged();
    state.damage.clear();
    RIO_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> data, FitFiles(state.base, dataset));
    return FittedState{std::move(state), std::move(data), base.dataset};
  }
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> data, FitFiles(state.base, dataset));
  const auto fits = [&](const SkippedRun& skipped) {
    return skipped.run.end <= data->RecordsOfTask(skipped.run.task);
  };
  if (ConsumedBy(state.cuts) > RecordsLeft(dataset, *data, state.base) ||
      !std::ranges::all_of(state.damage, fits)) {
    return DamagedCheckpoint("its position does not fit its dataset");
  }
  return FittedState{std::move(state), std::move(data)};
}

uint64_t RecordsLeft(const DatasetState& dataset, const Dataset& data,
                     const Checkpoint& checkpoint) {
  uint64_t records = data.records() - StartedRecords(dataset, data, checkpoint);
  for (const TaskRun& run : checkpoint.remaining) records += run.size();
  return records;
}

StatusOr<FittedCheckpoint> ParseCheckpoint(const std::optional<std::string>& text,
                                           const DatasetState& dataset,
                                           const CoreOptions& options) {
  const Order order = dataset.name() == kEvalDataset ? Order() : options.order;
  if (!text) return FittedCheckpoint{{dataset.definition.identity, order}, dataset.definition.data};
  if (IsLoaderState(*text)) {
    RIO_ASSIGN_OR_RETURN(FittedState fitted, ParseLoaderState(*text, dataset));
    LoaderState& state = fitted.state;
    if (fitted.items || !state.in_tasks())
      return kCheckpointMismatch("this state's order is not that of tasks: load it into a loader");
    std::ranges::copy(state.base.skipped, std::back_inserter(state.damage));
    std::ranges::sort(state.damage, {}, &SkippedRun::run);
    RIO_ASSIGN_OR_RETURN(
        Checkpoint checkpoint,
        PassSequence(fitted.data, state.base).CheckpointAfter(state.cuts, state.damage));
    return FittedCheckpoint{std::move(checkpoint), std::move(fitted.data)};
  }
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, DecodeCheckpoint(*text));
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> data, FitFiles(checkpoint, dataset));
  return FittedCheckpoint{std::move(checkpoint), std::move(data)};
}

uint64_t StartedRecords(const DatasetState& dataset, const Dataset& data,
                        const Checkpoint& checkpoint) {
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
  if (checkpoint.started.empty()) return 0;
  // An owner's checkpoints come often, and differ little from the last.
  if (dataset.IsInPassOf(checkpoint)) {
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
