// Making and adopting checkpoints, and the plans of owners.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "master/core/core.h"
#include "master/core/planted_bug.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kRestoresRemembered = 256;

uint64_t SlotsIn(const std::vector<Run>& runs) {
  uint64_t slots = 0;
  for (const Run& run : runs) slots += run.size();
  return slots;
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

// A checkpoint may lack reasons that the master still knows.
void RecallReasons(const DatasetState& dataset, PassImage& image) {
  if (dataset.pass.order() != image.order) return;
  std::vector<SkippedRun> known;
  if (dataset.pass.number() == image.number) known = dataset.pass.Skips();
  for (const PastPass& past : dataset.meta.past) {
    if (past.number == image.number) known = past.runs;
  }
  for (SkippedRun& skipped : image.skipped) {
    const auto same = std::ranges::lower_bound(known, skipped.run, {}, &SkippedRun::run);
    if (skipped.reason.empty() && same != known.end() && same->run == skipped.run &&
        same->cause == skipped.cause) {
      skipped.reason = same->reason;
    }
  }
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

Status CheckNotShared(const DatasetState& dataset) {
  if (!dataset.meta.shared_progress) return {};
  return kSharedProgress(
      fmt::format("independent trainers have made progress on dataset {}", dataset.name()));
}

}  // namespace

StatusOr<GetCheckpointReply> Core::Handle(const GetCheckpointRequest& request, Time /*now*/) const {
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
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

StatusOr<RestoreReply> Core::Handle(const RestoreRequest& request, Time now) {
  RIO_RETURN_IF_ERROR((request.exclusive ? CheckPresent : CheckLength)("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckLength("request_id", request.request_id));
  RIO_RETURN_IF_ERROR(CheckJob(request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  const std::string key =
      request.request_id.empty() ? "" : Encode(std::vector{request.trainer, request.request_id});
  if (std::ranges::count(dataset->meta.restores, key) > 0 &&
      !RIO_PLANTED_BUG(restore_rewinds_twice))
    return RestoreReply{dataset->pass.number()};
  if (request.unless_shared) RIO_RETURN_IF_ERROR(CheckNotShared(*dataset));
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, Accept(request.checkpoint, *dataset));
  if (request.exclusive)
    RIO_RETURN_IF_ERROR(See(request.trainer, /*heartbeat=*/false, {}, now).status());
  Adopt(*dataset, std::move(checkpoint), request.exclusive ? request.trainer : "", key);
  if (request.exclusive) Commit(Credited{request.trainer, request.dataset});
  if (MovesModel(request.dataset)) {
    JobState job = state_.job();
    job.dispatched = job.restore_needed = false;
    UpdateJob(std::move(job));
  }
  const RestoreReply reply{dataset->pass.number()};
  Review(request.dataset);
  ServePolls(now);
  return reply;
}

StatusOr<EmptyReply> Core::Handle(const ReportCheckpointRequest& request, Time now) {
  RIO_RETURN_IF_ERROR(CheckPresent("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckJob(request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  RIO_RETURN_IF_ERROR(CheckNotSuperseded(*dataset, request.trainer));
  RIO_RETURN_IF_ERROR(CheckNotShared(*dataset));
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, Accept(request.checkpoint, *dataset));
  RIO_RETURN_IF_ERROR(See(request.trainer, /*heartbeat=*/false, {}, now).status());
  const Pass& pass = dataset->pass;
  // A master that had forgotten the owner cannot tell how much of the progress is new.
  const bool continues = !dataset->meta.owner.empty() && checkpoint.pass >= pass.number();
  const uint64_t before = checkpoint.pass == pass.number() ? pass.records().done : 0;
  Adopt(*dataset, std::move(checkpoint), request.trainer, "");
  const uint64_t done = pass.records().done;
  Commit(Credited{request.trainer, request.dataset, continues ? done - std::min(done, before) : 0});
  Review(request.dataset);
  ServePolls(now);
  return EmptyReply();
}

StatusOr<GetPlanReply> Core::Handle(const GetPlanRequest& request, Time /*now*/) const {
  RIO_RETURN_IF_ERROR(CheckJob(request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  if (!request.trainer.empty()) {
    RIO_RETURN_IF_ERROR(CheckNotSuperseded(*dataset, request.trainer));
    if (state_.job().restore_needed && MovesModel(dataset->name()))
      return kMemberLost(WhyHeld(nullptr));
  }
  RIO_ASSIGN_OR_RETURN(const Checkpoint checkpoint, Accept(request.checkpoint, *dataset));
  GetPlanReply reply{.state = std::string(kStateOk), .owned = !dataset->meta.owner.empty()};
  if (!request.checkpoint) reply.checkpoint = EncodeCheckpoint(checkpoint);
  const Trainer* trainer = state_.FindTrainer(request.trainer);
  if (const std::optional<Stop> stop = StopAfter(*dataset, checkpoint.pass)) {
    reply.state = kStateStopped;
    reply.reason = stop->reason;
  } else if (IsHeld(trainer)) {
    reply.state = kStateWait;
    reply.reason = WhyHeld(trainer);
  } else {
    reply.tasks = PlanPage(dataset->data(), checkpoint, request.start, request.max_tasks);
    if (request.start > 0) return reply;
    reply.records = dataset->data().records() - StartedRecords(*dataset, checkpoint);
    for (const TaskRun& run : checkpoint.remaining) *reply.records += run.size();
  }
  return reply;
}

// The checkpoint in `text` if it fits the dataset, or without one the start of pass 0.
StatusOr<Checkpoint> Core::Accept(const std::optional<std::string>& text,
                                  const DatasetState& dataset) const {
  const bool is_eval = dataset.name() == kEvalDataset;
  if (!text) return Checkpoint{dataset.definition.identity, is_eval ? Order() : options_.order};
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

// Makes the checkpoint the dataset's state. `owner` and `request_key` may be empty.
void Core::Adopt(const DatasetState& dataset, Checkpoint checkpoint, const std::string& owner,
                 const std::string& request_key) {
  // The ledger of a pass that has ended is kept.
  if (dataset.pass.complete() && checkpoint.pass == dataset.pass.number() + 1)
    Commit(NextPassOpened{dataset.name()});
  PassImage image{checkpoint.order, checkpoint.pass, checkpoint.started,
                  StartedRecords(dataset, checkpoint)};
  std::ranges::sort(checkpoint.remaining);
  for (const TaskRun& run : checkpoint.remaining) image.remaining.push_back({run});
  image.skipped = std::move(checkpoint.skipped);
  for (SkippedRun& skipped : image.skipped)
    skipped.reason.resize(Shorten(skipped.reason, kMaxReasonBytes).size());
  RecallReasons(dataset, image);

  DatasetMeta meta = dataset.meta;
  meta.owner = owner;
  meta.shared_progress = owner.empty() && (image.number > 0 || !image.started.empty());
  if (!request_key.empty()) meta.restores.push_back(request_key);
  if (meta.restores.size() > kRestoresRemembered) meta.restores.erase(meta.restores.begin());
  std::erase_if(meta.past, [&](const PastPass& past) { return past.number >= image.number; });
  if (image.number == 0) meta.lost_before_past = 0;
  if (!owner.empty()) Oust(dataset, owner);
  Commit(Restored{dataset.name(), std::move(image), std::move(meta)});
}

// Marks those who are at work on the dataset, so that their next heartbeat tells them.
void Core::Oust(const DatasetState& dataset, const std::string& new_owner) {
  std::set<std::string> names = {dataset.meta.owner};
  for (const auto& [id, lease] : state_.leases()) {
    if (lease.dataset == &dataset) names.insert(lease.grant.trainer);
  }
  names.erase(new_owner);
  for (const std::string& name : names) {
    if (const Trainer* trainer = state_.FindTrainer(name)) {
      Registration registration = trainer->registration;
      registration.evicted_from = dataset.name();
      Commit(TrainerUpdated{name, std::move(registration)});
    }
  }
  FillSeats();
}

}  // namespace riomaster
