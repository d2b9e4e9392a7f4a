#include "master/core/core.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "master/core/checks.h"
#include "master/core/ledger/datasets.h"
#include "master/core/loaders/checkpoint_view.h"
#include "master/core/loaders/growth.h"
#include "master/core/loaders/loader_reports.h"
#include "master/core/loaders/restore.h"
#include "master/core/rules.h"
#include "master/core/trainers/lease_token.h"
#include "master/core/trainers/tails.h"
#include "master/core/views/page_view.h"
#include "master/core/views/skipped_view.h"
#include "master/core/views/status_view.h"
#include "master/core/views/trainers_view.h"

namespace riomaster {

void Core::Settle() {
  membership_.FillSeats();
  polls_.Serve();
  board_.Serve();
}

void Core::Tick(Time now) {
  journal_.AdvanceTo(now);
  membership_.RemoveSilentTrainers();
  leases_.FailExpired([this](const Trainer& trainer) { return membership_.SilenceOf(trainer); });
  Settle();
  board_.Tick();  // After the polls, so that a lease which only changes hands is no news.
  throughput_.Sample(state(), now);
  loaders_.ForgetOld();
}

void Core::RenewDeadlines(Time now) {
  journal_.AdvanceTo(now);
  leases_.RenewAllDeadlines();
  membership_.RenewAllDeadlines();
  loaders_.Clear();
}

void Core::GetTask(PollId id, GetTaskRequest&& request, Time now) {
  journal_.AdvanceTo(now);
  const Duration wait(std::min(request.wait_ms, kMaxWaitMs));
  Poll poll{.id = id, .request = std::move(request), .deadline = now + wait};
  if (const StatusOr<const DatasetState*> dataset = AdmitPoll(poll); dataset.ok()) {
    polls_.Add(std::move(poll), **dataset);
  } else {
    journal_.Send(Answer{id, dataset.status()});
  }
  Settle();
}

// Checks the request, and completes the leases that it reports.
StatusOr<const DatasetState*> Core::AdmitPoll(Poll& poll) {
  GetTaskRequest& request = poll.request;
  RIO_RETURN_IF_ERROR(CheckLength("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckLength("request_id", request.request_id));
  if (request.trainer.empty() && !request.request_id.empty())
    return kBadRequest(R"(field "request_id" needs "trainer")");
  if (request.trainer.empty() && request.positions)
    return kBadRequest(R"(field "positions" needs "trainer")");
  if (request.max_tasks == 0) return kBadRequest("field \"max_tasks\" must be at least 1");
  RIO_RETURN_IF_ERROR(CheckJob(options(), request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(state(), request.dataset));
  RIO_RETURN_IF_ERROR(CheckMayLease(*dataset, request.trainer));
  RIO_ASSIGN_OR_RETURN(poll.trainer,
                       membership_.RegisterTrainer(request.trainer, /*heartbeat=*/request.positions,
                                                   request.profile));

  for (std::string& token : request.finished) {
    if (const Lease* lease = FindLease(state(), token)) {
      leases_.Finish(lease->grant.lease);
    } else {
      poll.stale.push_back(std::move(token));
    }
  }
  request.finished.clear();
  // Under --passes a poll follows the master. Otherwise it stays with this pass while it waits,
  // whoever opens the next.
  const bool follows = options().passes && dataset->name() == kTrainDataset;
  if (!request.pass && !follows) request.pass = dataset->pass.number();
  return dataset;
}

void Core::GetJob(PollId id, const GetJobRequest& request, Time now) {
  journal_.AdvanceTo(now);
  board_.Watch(id, request);
  Settle();
}

void Core::DismissPoll(PollId id) {
  polls_.Dismiss(id);
  board_.Dismiss(id);
}

void Core::DismissPolls() {
  polls_.DismissAll();
  board_.DismissAll();
}

// Records what a trainer says of a lease that it is about to end.
StatusOr<LeaseId> Core::RecordLastReport(const LeaseProgress& progress) {
  const std::string& token = progress.lease;
  RIO_RETURN_IF_ERROR(CheckPresent("lease", token));
  const Lease* lease = FindLease(state(), token);
  if (lease == nullptr) {
    return kStaleLease(
        fmt::format("lease {} is not live: it has ended, expired or been voided", token));
  }
  RIO_RETURN_IF_ERROR(CheckProgress(*lease, progress.consumed, progress.skipped));
  if (lease->trainer != nullptr) membership_.RenewTrainerDeadline(*lease->trainer);
  const LeaseId id = lease->grant.lease;
  leases_.RecordProgress(id, progress);
  return id;
}

StatusOr<EmptyReply> Core::On(const TaskFinishedRequest& request) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id, RecordLastReport({request.lease, 0, request.skipped}));
  leases_.Finish(id);
  return EmptyReply();
}

StatusOr<EmptyReply> Core::On(const TaskFailedRequest& request) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id, RecordLastReport({request.lease, request.consumed,
                                                           request.skipped, request.reached}));
  leases_.Fail(id, SkipCause::kFailed,
               request.reason.empty()
                   ? "failed"
                   : fmt::format("failed: {}", Shorten(request.reason, kMaxReasonBytes)));
  return EmptyReply();
}

StatusOr<EmptyReply> Core::On(const ReleaseTaskRequest& request) {
  RIO_ASSIGN_OR_RETURN(const LeaseId id, RecordLastReport({request.lease, request.consumed,
                                                           request.skipped, request.reached}));
  leases_.Release(id);
  return EmptyReply();
}

StatusOr<HeartbeatReply> Core::On(const HeartbeatRequest& request) {
  RIO_RETURN_IF_ERROR(CheckPresent("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckJob(options(), request.job_id));
  if (const Trainer* trainer = state().FindTrainer(request.trainer); trainer && !request.leaving) {
    if (const DatasetState* lost = state().FindDataset(trainer->registration.evicted_from)) {
      RIO_RETURN_IF_ERROR(CheckNotSuperseded(*lost, request.trainer));
    }
  }
  if (request.stats) RIO_RETURN_IF_ERROR(loaders_.Take(*request.stats));
  HeartbeatReply reply;
  std::vector<std::pair<LeaseId, const LeaseProgress*>> live;
  for (const LeaseProgress& progress : request.progress) {
    RIO_RETURN_IF_ERROR(CheckPresent("lease", progress.lease));
    if (const Lease* lease = FindLease(state(), progress.lease)) {
      RIO_RETURN_IF_ERROR(CheckProgress(*lease, progress.consumed, progress.skipped));
      live.emplace_back(lease->grant.lease, &progress);
    } else {
      reply.stale.push_back(progress.lease);
    }
  }
  // A trainer that has already gone must not join just to leave.
  const bool gone = request.leaving && state().FindTrainer(request.trainer) == nullptr;
  RIO_ASSIGN_OR_RETURN(const Trainer* trainer,
                       membership_.RegisterTrainer(gone ? "" : request.trainer, /*heartbeat=*/true,
                                                   request.profile));

  bool advanced = false;
  for (const auto& [id, progress] : live) advanced |= leases_.RecordProgress(id, *progress);
  if (advanced || request.retrying) {
    for (const auto& [id, progress] : live) leases_.RenewDeadline(*state().FindLease(id));
  }
  reply.heartbeat_ms = HeartbeatInterval(options()).count();
  if (!request.leaving) {
    reply.rank = trainer->rank;
    membership_.SetRetrying(*trainer, request.retrying && !advanced);
    if (request.hand_back) ExchangeTails(*trainer, *request.hand_back, reply);
  } else if (!gone) {
    membership_.RemoveTrainer(*trainer, /*lost=*/false);
  }
  reply.members = state().roster().members().size();
  reply.membership_version = state().roster().version();
  reply.rollbacks = state().job().rollbacks;
  return reply;
}

void Core::ExchangeTails(const Trainer& trainer, const std::vector<LeaseTail>& handed_back,
                         HeartbeatReply& reply) {
  for (const auto& [token, keep] : handed_back) {
    if (const Lease* lease = FindLease(state(), token))
      leases_.HandBackTail(lease->grant.lease, keep);
  }
  if (std::vector<LeaseTail> tails = WantedTails(state(), options(), polls_, trainer);
      !tails.empty())
    reply.wanted = std::move(tails);
  for (const LeaseId id : trainer.leases) {
    const auto hurried = HurriedHeartbeat(state(), options(), state().FindLease(id)->dataset->pass);
    if (hurried) reply.heartbeat_ms = hurried->count();
  }
}

Status Core::AddDataset(const std::string& name, std::shared_ptr<const Dataset> data,
                        bool from_flag, const SetDatasetRequest& asked) {
  Status status = riomaster::AddDataset(journal_, name, std::move(data), from_flag, asked);
  Settle();
  return status;
}

bool Core::NeedsListing(const ChooseFilesRequest& request) const {
  return riomaster::NeedsListing(journal_, request);
}

void Core::TakeListing(const ListingWanted& wanted, std::shared_ptr<const Dataset> data, Time now) {
  journal_.AdvanceTo(now);
  riomaster::TakeListing(journal_, wanted, std::move(data));
  Settle();
}

StatusOr<GetCheckpointReply> Core::On(const ChooseFilesRequest& request) {
  return ChooseFiles(journal_, request);
}

StatusOr<DropDatasetReply> Core::On(const DropDatasetRequest& request) {
  sequences_.Forget(request.name);
  return DropDataset(journal_, request);
}

StatusOr<RestoreReply> Core::On(const RestoreRequest& request) {
  return Restore(journal_, membership_, request);
}

StatusOr<EmptyReply> Core::On(const ReportPositionRequest& request) {
  return ReportPosition(journal_, membership_, sequences_, request);
}

StatusOr<EmptyReply> Core::On(const ReportDamageRequest& request) {
  return ReportDamage(journal_, request);
}

StatusOr<LocateRecordsReply> Core::On(const LocateRecordsRequest& request) {
  return LocateRecords(state(), options(), sequences_, request);
}

StatusOr<EmptyReply> Core::On(const SetPhaseRequest& request) { return board_.SetPhase(request); }

StatusOr<RequestSaveModelReply> Core::On(const RequestSaveModelRequest& request) {
  return board_.RequestSaveModel(request);
}

StatusOr<ReportModelReply> Core::On(const ReportModelRequest& request) {
  return board_.ReportModel(request);
}

StatusOr<GetCheckpointReply> Core::On(const GetCheckpointRequest& request) const {
  return GetCheckpoint(state(), request);
}

StatusOr<GetPlanReply> Core::On(const GetPlanRequest& request) {
  StatusOr<GetPlanReply> reply = GetPlan(state(), options(), request);
  if (reply.ok() && request.stats) RIO_RETURN_IF_ERROR(loaders_.Take(*request.stats));
  return reply;
}

StatusOr<ListSkippedReply> Core::On(const ListSkippedRequest& request) const {
  return ListSkipped(state(), request);
}

StatusReply Core::On(const StatusRequest& /*request*/) const {
  StatusReply reply = JobStatus(state(), options());
  reply.waiting = polls_.size();
  return reply;
}

ListTrainersReply Core::On(const ListTrainersRequest& request) const {
  ListTrainersReply reply =
      ListTrainers(journal_, membership_, {journal_, polls_, membership_}, request);
  if (request.start == 0) reply.loaders = loaders_.Summaries();
  return reply;
}

ListResultsReply Core::On(const ListResultsRequest& /*request*/) const {
  return ListResults(state());
}

GetJobReply Core::Summary() const { return JobSummary(state(), options(), journal_.ClockMs()); }

TrainerCounts Core::CountTrainers() const {
  return riomaster::CountTrainers(journal_, {journal_, polls_, membership_});
}

Overview Core::Survey(const OverviewRequest& request, Time now) {
  journal_.AdvanceTo(now);
  return OverviewOf({journal_, membership_, {journal_, polls_, membership_}, throughput_, loaders_},
                    request);
}

}  // namespace riomaster
