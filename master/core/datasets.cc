// Adding, dropping, checkpointing and restoring datasets.

#include <algorithm>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxDatasets = 1024;
constexpr size_t kRestoresRemembered = 256;

std::vector<std::string> PathsOf(const Dataset& data) {
  std::vector<std::string> paths;
  paths.reserve(data.files().size());
  for (const DataFile& file : data.files()) paths.push_back(file.path);
  return paths;
}

uint64_t RecordsOfSlots(const Dataset& data, const Checkpoint& checkpoint) {
  const PassOrder order(checkpoint.order, checkpoint.pass, data.tasks());
  uint64_t records = 0;
  for (const Run& slots : checkpoint.started) {
    if (!checkpoint.order.shuffle || slots.size() == data.tasks()) {
      records += data.RecordsOfTasks(slots.begin, slots.end);
      continue;
    }
    for (uint64_t slot = slots.begin; slot < slots.end; ++slot)
      records += data.RecordsOfTask(order.TaskAt(slot));
  }
  return records;
}

// Reasons are not in a checkpoint, but the master may still know them.
void RecallReasons(const DatasetState& dataset, PassImage& image) {
  std::vector<SkippedRun> known;
  if (dataset.pass.number() == image.number) known = dataset.pass.Skips();
  for (const PastPass& past : dataset.standing.past) {
    if (past.number == image.number) known = past.runs;
  }
  for (SkippedRun& skipped : image.skipped) {
    const auto same = std::ranges::lower_bound(known, skipped.run, {}, &SkippedRun::run);
    const bool found =
        same != known.end() && same->run == skipped.run && same->cause == skipped.cause;
    skipped.reason = found && dataset.pass.order() == image.order ? same->reason : "";
  }
}

}  // namespace

DatasetIdentity IdentityOf(const Dataset& data) {
  DatasetIdentity identity{.files = data.files().size(),
                           .records = data.records(),
                           .chunks = data.chunks(),
                           .chunk_per_task = data.chunk_per_task()};
  for (const DataFile& file : data.files()) {
    identity.bytes += file.index.size;
    identity.fingerprint = Mix(identity.fingerprint, file.index.fingerprint);
    identity.chunk_bytes = std::max(identity.chunk_bytes, file.index.chunk_bytes);
  }
  return identity;
}

Status Core::AddDataset(const std::string& name, std::shared_ptr<const Dataset> data,
                        bool from_flag) {
  RIO_RETURN_IF_ERROR(CheckPresent("name", name));
  const DatasetIdentity identity = IdentityOf(*data);
  if (const DatasetState* known = state_.FindDataset(name)) {
    std::string difference = DescribeDifference(known->definition.identity, identity);
    if (difference.empty() && PathsOf(known->data()) != PathsOf(*data))
      difference = "their paths differ";
    if (difference.empty()) return {};
    return kDatasetConflict(
        fmt::format("dataset {} exists with other files ({})", name, difference));
  }
  if (state_.datasets().size() >= kMaxDatasets) {
    return kDatasetConflict(
        fmt::format("the master has its limit of {} datasets: drop one", kMaxDatasets));
  }
  datasets_changed_ = true;
  std::vector<std::string> files = from_flag ? std::vector<std::string>() : PathsOf(*data);
  Commit(DatasetAdded{name, identity, name == kEvalDataset ? Order() : options_.order,
                      std::move(files), std::move(data)});
  return {};
}

StatusOr<DropDatasetReply> Core::Handle(const DropDatasetRequest& request, Time /*now*/) {
  RIO_RETURN_IF_ERROR(CheckPresent("name", request.name));
  const DatasetState* dataset = state_.FindDataset(request.name);
  if (dataset == nullptr) return DropDatasetReply{false};
  if (dataset->definition.files.empty()) {
    return kDatasetConflict(
        fmt::format("dataset {} is defined by a flag, and cannot be dropped", request.name));
  }
  datasets_changed_ = true;
  Commit(DatasetDropped{request.name});
  Review(request.name);
  return DropDatasetReply{true};
}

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
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  Standing standing = dataset->standing;
  if (!request.request_id.empty()) {
    const std::string key = Encode(std::vector{request.trainer, request.request_id});
    if (std::ranges::count(standing.restores, key) > 0) return RestoreReply{dataset->pass.number()};
    if (standing.restores.size() == kRestoresRemembered)
      standing.restores.erase(standing.restores.begin());
    standing.restores.push_back(key);
  }
  if (request.unless_owned) RIO_RETURN_IF_ERROR(CheckNotSuperseded(*dataset, request.trainer));
  if (request.unless_shared && standing.shared_progress) {
    return kSharedProgress(
        fmt::format("independent trainers have made progress on dataset {}", request.dataset));
  }
  RIO_ASSIGN_OR_RETURN(PassImage image, ImageToRestore(request, *dataset));
  RIO_RETURN_IF_ERROR(See(request.trainer, /*heartbeat=*/false, now));

  standing.owner = request.exclusive ? request.trainer : "";
  standing.shared_progress = !request.exclusive && (image.number > 0 || !image.started.empty());
  std::erase_if(standing.past, [&](const PastPass& past) { return past.number >= image.number; });
  if (image.number == 0) standing.lost_before_past = 0;
  if (request.exclusive) Oust(*dataset, request.trainer);
  Commit(Restored{request.dataset, std::move(image), std::move(standing)});
  const RestoreReply reply{dataset->pass.number()};
  Review(request.dataset);
  ServePolls(now);
  return reply;
}

StatusOr<PassImage> Core::ImageToRestore(const RestoreRequest& request,
                                         const DatasetState& dataset) const {
  const bool is_eval = dataset.name() == kEvalDataset;
  if (!request.checkpoint) return PassImage{.order = is_eval ? Order() : options_.order};
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, DecodeCheckpoint(*request.checkpoint));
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

  PassImage image{checkpoint.order, checkpoint.pass, checkpoint.started,
                  RecordsOfSlots(dataset.data(), checkpoint)};
  std::ranges::sort(checkpoint.remaining);
  for (const TaskRun& run : checkpoint.remaining) image.remaining.push_back({run});
  image.skipped = std::move(checkpoint.skipped);
  RecallReasons(dataset, image);
  return image;
}

// Marks those who are at work on the dataset, so that their next heartbeat tells them.
void Core::Oust(const DatasetState& dataset, const std::string& new_owner) {
  std::set<std::string> names = {dataset.standing.owner};
  for (const auto& [id, lease] : state_.leases()) {
    if (lease.dataset == &dataset) names.insert(lease.grant.trainer);
  }
  names.erase(new_owner);
  for (const std::string& name : names) {
    if (const Trainer* trainer = state_.FindTrainer(name)) {
      TrainerProfile profile = trainer->profile;
      profile.ousted_from = dataset.name();
      Commit(TrainerUpdated{name, std::move(profile)});
    }
  }
}

}  // namespace riomaster
