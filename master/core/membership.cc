// Who may work: the job's bounds and its mode.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxLocalPaths = 64;
constexpr size_t kMaxLocalPathBytes = 16384;  // In all.
constexpr uint64_t kMaxNodesOfATrainer = 1000000;

}  // namespace

Status Core::CheckJob(const std::string& job_id) const {
  if (job_id.empty() || job_id == options_.job_id) return {};
  return kWrongJob(fmt::format(R"(the trainer is of job "{}", and this master's --job_id is "{}")",
                               Shorten(job_id, kMaxNameBytes), options_.job_id));
}

Status Core::CheckProfile(const TrainerProfile& profile, const Trainer* trainer) const {
  RIO_RETURN_IF_ERROR(CheckLength("profile.host", profile.host));
  RIO_RETURN_IF_ERROR(CheckLength("profile.device", profile.device));
  RIO_RETURN_IF_ERROR(CheckLength("profile.framework", profile.framework));
  RIO_RETURN_IF_ERROR(CheckLength("profile.model", profile.model));
  size_t bytes = 0;
  for (const std::string& path : profile.local_paths) {
    if (!path.starts_with('/'))
      return kBadRequest(R"(field "profile.local_paths" must hold absolute paths)");
    bytes += path.size();
  }
  if (profile.local_paths.size() > kMaxLocalPaths || bytes > kMaxLocalPathBytes) {
    return kBadRequest(
        fmt::format(R"(field "profile.local_paths" is over the limit of {} paths or {} bytes)",
                    kMaxLocalPaths, kMaxLocalPathBytes));
  }
  uint64_t most = options_.nodes.max.value_or(kMaxNodesOfATrainer);
  if (options_.nodes.max && trainer != nullptr && trainer->rank) {  // A member must keep its seat.
    most = std::max(most, state_.roster().nodes()) - state_.roster().nodes() +
           trainer->registration.profile.nodes;
  }
  if (profile.nodes > most) {
    return kBadRequest(
        fmt::format("the trainer has {} nodes, and the job has room for at most {} (--nnodes)",
                    profile.nodes, most));
  }
  return {};
}

// Seats those who stand by, in the order of their arrival, and starts the job if it can.
void Core::FillSeats(uint64_t nodes_leaving) {
  const Roster& roster = state_.roster();
  while (roster.standby_count() > 0) {
    const uint64_t nodes = roster.nodes() - nodes_leaving;
    const uint64_t room = std::max(options_.nodes.max.value_or(kMaxJsonInteger), nodes) - nodes;
    // A group that does not fit keeps its place in line, unless the job cannot start without
    // others.
    const Trainer* next =
        roster.FirstInLine(nodes < options_.nodes.min ? std::optional(room) : std::nullopt);
    if (next == nullptr || next->registration.profile.nodes > room) break;
    Commit(Seated{next->name});
    held_may_go_ |= !next->presence.polls.empty();
  }
  if (!state_.job().started && options_.nodes.min > 0 &&
      roster.nodes() - nodes_leaving >= options_.nodes.min) {
    JobState job = state_.job();
    job.started = true;
    UpdateJob(std::move(job));
  }
}

// Whether the model is trained on it: `train`, or in a job without that, any but `eval`.
bool Core::MovesModel(const std::string& dataset) const {
  return state_.FindDataset(kTrainDataset) != nullptr ? dataset == kTrainDataset
                                                      : dataset != kEvalDataset;
}

void Core::OnMemberGone(const std::string& name, bool lost) {
  if (options_.mode != Mode::kCollective || JobStop()) return;
  // Members leave one by one when their work is done.
  const auto is_done = [&](const auto& entry) {
    return MovesModel(entry.first) && entry.second.pass.complete();
  };
  if (!lost && std::ranges::any_of(state_.datasets(), is_done)) return;

  JobState job = state_.job();
  job.started = state_.roster().nodes() >= options_.nodes.min;
  // If nothing was dispatched since the last Restore, the model has not moved.
  const bool rolls_back = job.dispatched && !job.restore_needed;
  if (rolls_back) {
    Warn(fmt::format("member {} is gone, so the others' leases are void until a Restore", name));
    job.restore_needed = true;
    ++job.rollbacks;
  }
  UpdateJob(std::move(job));
  if (!rolls_back) return;
  for (const LeaseId id : state_.LeaseIds()) Release(id);
  DismissPolls();
}

// Whether it must wait, whatever work there is. Null stands for a trainer without a name.
bool Core::IsHeld(const Trainer* trainer) const {
  const JobState& job = state_.job();
  return job.restore_needed || (!job.started && options_.nodes.min > 0) ||
         (trainer != nullptr && trainer->stands_by());
}

std::string Core::WhyHeld(const Trainer* trainer) const {
  const uint64_t nodes = state_.roster().nodes();
  if (trainer != nullptr && trainer->stands_by()) {
    return fmt::format("standing by: the job has {} nodes, and takes at most {} (--nnodes)", nodes,
                       options_.nodes.max.value_or(nodes));
  }
  std::vector<std::string> needs;
  if (!state_.job().started && options_.nodes.min > 0) {
    needs.push_back(
        fmt::format("{} nodes (--nnodes), of which {} have joined", options_.nodes.min, nodes));
  }
  if (state_.job().restore_needed)
    needs.emplace_back("a Restore, since a member of the collective was lost");
  return fmt::format("waiting for {}", fmt::join(needs, ", and for "));
}

// How many more records it should take, for all members to end the pass together.
uint64_t Core::FairShare(const Trainer& trainer, const DatasetState& dataset) const {
  const RecordCounts& records = dataset.pass.records();
  const auto rate = static_cast<double>(trainer.rate);
  const double fraction = rate / std::max(rate, state_.roster().TotalRate());
  auto share = static_cast<uint64_t>(
      std::ceil(fraction * static_cast<double>(records.todo + records.pending)));
  for (const LeaseId id : trainer.leases) {
    const Lease& lease = *state_.FindLease(id);
    if (lease.dataset == &dataset) share -= std::min(share, lease.rest().size());
  }
  return share;
}

}  // namespace riomaster
