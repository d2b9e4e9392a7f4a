// How leases advance and end.

#include <algorithm>

#include "base/text.h"
#include "master/core/core.h"
#include "master/core/planted_bug.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr Duration kLongestHeartbeat{1000};
constexpr Duration kShortestHeartbeat{10};

Status CheckProgress(const Lease& lease, uint64_t consumed,
                     const std::vector<SkipReport>& skipped) {
  const TaskRun& run = lease.run();
  if (consumed > run.size()) {
    return kBadRequest(fmt::format("field \"consumed\" is {}, and the lease has {} records",
                                   consumed, run.size()));
  }
  for (const SkipReport& skip : skipped) {
    if (skip.records == 0 || skip.position < run.begin || skip.position + skip.records > run.end) {
      return kBadRequest(fmt::format(
          "field \"skipped\" has {} records at position {}, and the lease has positions {} to {}",
          skip.records, skip.position, run.begin, run.end - 1));
    }
  }
  return {};
}

}  // namespace

StatusOr<EmptyReply> Core::Handle(const TaskFinishedRequest& request, Time now) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id, Report(request.lease, 0, request.skipped, now));
  Finish(id);
  ServePolls(now);
  return EmptyReply();
}

StatusOr<EmptyReply> Core::Handle(const TaskFailedRequest& request, Time now) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id,
                       Report(request.lease, request.consumed, request.skipped, now));
  Fail(id, SkipCause::kFailed,
       request.reason.empty()
           ? "failed"
           : fmt::format("failed: {}", Shorten(request.reason, kMaxReasonBytes)));
  ServePolls(now);
  return EmptyReply();
}

StatusOr<EmptyReply> Core::Handle(const ReleaseTaskRequest& request, Time now) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id,
                       Report(request.lease, request.consumed, request.skipped, now));
  Release(id);
  ServePolls(now);
  return EmptyReply();
}

StatusOr<HeartbeatReply> Core::Handle(const HeartbeatRequest& request, Time now) {
  RIO_RETURN_IF_ERROR(CheckPresent("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckJob(request.job_id));
  if (const Trainer* trainer = state_.FindTrainer(request.trainer); trainer && !request.leaving) {
    if (const DatasetState* lost = state_.FindDataset(trainer->registration.evicted_from)) {
      RIO_RETURN_IF_ERROR(CheckNotSuperseded(*lost, request.trainer));
    }
  }
  HeartbeatReply reply;
  std::vector<std::pair<LeaseId, const LeaseProgress*>> live;
  for (const LeaseProgress& progress : request.progress) {
    RIO_RETURN_IF_ERROR(CheckPresent("lease", progress.lease));
    if (const Lease* lease = FindLease(state_, progress.lease)) {
      RIO_RETURN_IF_ERROR(CheckProgress(*lease, progress.consumed, progress.skipped));
      live.emplace_back(lease->grant.lease, &progress);
    } else {
      reply.stale.push_back(progress.lease);
    }
  }
  // A trainer that has already gone must not join just to leave.
  const bool gone = request.leaving && state_.FindTrainer(request.trainer) == nullptr;
  RIO_ASSIGN_OR_RETURN(const Trainer* trainer,
                       See(gone ? "" : request.trainer, /*heartbeat=*/true, request.profile, now));

  bool advanced = false;
  for (const auto& [id, progress] : live)
    advanced |= RecordProgress(id, progress->consumed, progress->skipped);
  if (advanced) {
    for (const auto& [id, progress] : live) RenewLease(*state_.FindLease(id), now);
  }
  if (!request.leaving) {
    reply.rank = trainer->rank;
  } else if (!gone) {
    RemoveTrainer(*trainer, /*lost=*/false);
  }
  ServePolls(now);
  reply.heartbeat_ms = std::clamp(std::min(options_.trainer_timeout, options_.task_timeout) / 4,
                                  kShortestHeartbeat, kLongestHeartbeat)
                           .count();
  reply.members = state_.roster().members().size();
  reply.membership_version = state_.roster().version();
  reply.rollbacks = state_.job().rollbacks;
  return reply;
}

// Records what a trainer says of a lease that it is about to end.
StatusOr<LeaseId> Core::Report(const std::string& token, uint64_t consumed,
                               const std::vector<SkipReport>& skipped, Time now) {
  RIO_RETURN_IF_ERROR(CheckPresent("lease", token));
  const Lease* lease = FindLease(state_, token);
  if (lease == nullptr) {
    return kStaleLease(
        fmt::format("lease {} is not live: it has ended, expired or been voided", token));
  }
  RIO_RETURN_IF_ERROR(CheckProgress(*lease, consumed, skipped));
  if (lease->trainer != nullptr) Touch(*lease->trainer, now);
  const LeaseId id = lease->grant.lease;
  RecordProgress(id, consumed, skipped);
  return id;
}

// Returns whether the consumed prefix grew.
bool Core::RecordProgress(LeaseId id, uint64_t consumed, const std::vector<SkipReport>& skipped) {
  const Lease& lease = *state_.FindLease(id);
  const DatasetState& dataset = *lease.dataset;
  for (const SkipReport& skip : skipped) {
    const std::string reason(skip.reason.empty() ? "reported by the trainer"
                                                 : Shorten(skip.reason, kMaxReasonBytes));
    const uint64_t before = dataset.pass.lost();
    Commit(Skipped{dataset.name(),
                   {{lease.run().task, skip.position, skip.position + skip.records},
                    SkipCause::kDamaged,
                    reason}});
    if (const uint64_t lost = dataset.pass.lost() - before) {
      Warn(fmt::format("skipped {} records of {} task {}: {}", lost, dataset.name(),
                       lease.run().task, reason));
    }
  }
  if (consumed <= lease.consumed) return false;
  Commit(Progressed{id, consumed});
  return true;
}

void Core::Finish(LeaseId id) {
  lease_deadlines_.Erase(id);
  Commit(Finished{id});
}

void Core::Release(LeaseId id) {
  lease_deadlines_.Erase(id);
  Commit(Returned{id, state_.FindLease(id)->grant.part.tries});
}

void Core::Fail(LeaseId id, SkipCause cause, std::string_view detail) {
  lease_deadlines_.Erase(id);
  const Lease& lease = *state_.FindLease(id);
  const std::string& dataset = lease.dataset->name();
  const std::string& trainer = lease.grant.trainer;
  const bool lost = cause == SkipCause::kTrainerLost;
  Tries tries = lease.grant.part.tries;
  if (!lost) tries.failed_by = trainer;
  uint64_t& count = lost ? tries.losses : tries.failures;
  // An attempt that made progress is free, so preemption never uses up a task.
  const bool give_up = (lease.consumed == 0 || RIO_PLANTED_BUG(preemption_counts)) &&
                       ++count > (lost ? options_.task_lost_max : options_.task_timeout_max);

  const std::string what =
      trainer.empty() ? std::string(detail) : fmt::format("{} (trainer {})", detail, trainer);
  if (give_up) {
    const std::string reason = fmt::format("attempt {} {}", tries.failures + tries.losses, what);
    Warn(fmt::format("giving up on {} task {}: {}", dataset, lease.run().task, reason));
    Commit(Skipped{dataset, {lease.rest(), cause, reason}});
  } else if (!lost && lease.rest().size() > 0) {
    Warn(
        fmt::format("{} task {} {}; it will be dispatched again", dataset, lease.run().task, what));
  }
  Commit(Returned{id, std::move(tries), /*failed=*/true});
}

void Core::RenewLease(const Lease& lease, Time now) {
  if (RIO_PLANTED_BUG(leases_never_expire)) return;
  if (lease.dataset->meta.owner.empty()) lease_deadlines_.Renew(lease.grant.lease, now);
}

}  // namespace riomaster
