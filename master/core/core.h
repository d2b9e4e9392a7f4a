#pragma once

// The master's state machine. It has no I/O, clock or threads: requests and the time go in, and
// replies and change records come out.
//
//   chunk       The smallest piece of a file that can be read alone.
//   task        Some consecutive chunks of a dataset.
//   pass        One visit to every record of a dataset.
//   position    A record's place in its task's order for this pass.
//   part        A run of positions of one task: usually all of them.
//   lease       A trainer's right to a part, until a deadline.
//   member      A trainer that has a seat in the job. Others stand by.
//   owner       The trainer of an exclusive Restore, such as a loader.
//   poll        A GetTask that has not been answered yet.
//   ledger      todo + pending + done + skipped = total, for each dataset's pass.

#include <memory>
#include <string>
#include <vector>

#include "master/core/job_board.h"
#include "master/core/ledger/journal.h"
#include "master/core/loaders/loader_board.h"
#include "master/core/loaders/sequences.h"
#include "master/core/trainers/leases.h"
#include "master/core/trainers/membership.h"
#include "master/core/trainers/poll_queue.h"
#include "master/core/views/throughput.h"
#include "protocol/overview.h"

namespace riomaster {

// Routes each request to the parts that it concerns, and then settles: it fills free seats, and
// answers whoever waits and can be answered. Call TakeEffects() after each call that is not const.
class Core {
 public:
  // Starts from the state that `history` builds, with all deadlines fresh.
  Core(const CoreOptions& options, const std::vector<Change>& history, Time now)
      : journal_(options, history, now), throughput_(now) {}
  Core(const Core&) = delete;  // The parts refer to each other.

  // For the requests that are answered at once. The reply must wait for the changes too.
  template <class Request>
  StatusOr<typename Request::Reply> Handle(const Request& request, Time now) {
    journal_.AdvanceTo(now);
    StatusOr<typename Request::Reply> reply = On(request);
    Settle();
    return reply;
  }
  // These two may wait. Each gets one answer among the effects, now or later. Ids must ascend.
  void GetTask(PollId id, GetTaskRequest&& request, Time now);
  void GetJob(PollId id, const GetJobRequest& request, Time now);
  // These answer with `wait` or the job as it is, if there is still such a request.
  void DismissPoll(PollId id);
  void DismissPolls();

  // A name that is in use must have the same files, or if it grows, the same globs.
  Status AddDataset(const std::string& name, std::shared_ptr<const Dataset> data, bool from_flag,
                    const SetDatasetRequest& asked = {});
  // Whether the request should only be handled after a listing.
  bool NeedsListing(const ChooseFilesRequest& request) const;
  // Answers one of Effects::listings. `data` is null if the listing has failed.
  void TakeListing(const ListingWanted& wanted, std::shared_ptr<const Dataset> data, Time now);

  // Expires leases, trainers and polls.
  void Tick(Time now);
  // After an outage, when trainers could not have reached the master.
  void RenewDeadlines(Time now);

  Effects TakeEffects() { return journal_.TakeEffects(); }

  const State& state() const { return journal_.state(); }
  const CoreOptions& options() const { return journal_.options(); }
  // The models come without their checkpoints.
  GetJobReply Summary() const;
  TrainerCounts CountTrainers() const;
  const LoaderBoard& loaders() const { return loaders_; }
  Overview Survey(const OverviewRequest& request, Time now);
  // Whether the job has stopped and no trainer is left to tell.
  bool Done(Time now) const { return membership_.Done(now); }

 private:
  StatusOr<EmptyReply> On(const TaskFinishedRequest& request);
  StatusOr<EmptyReply> On(const TaskFailedRequest& request);
  StatusOr<EmptyReply> On(const ReleaseTaskRequest& request);
  StatusOr<HeartbeatReply> On(const HeartbeatRequest& request);
  StatusOr<RestoreReply> On(const RestoreRequest& request);
  StatusOr<EmptyReply> On(const ReportPositionRequest& request);
  StatusOr<EmptyReply> On(const ReportDamageRequest& request);
  StatusOr<GetCheckpointReply> On(const ChooseFilesRequest& request);
  StatusOr<LocateRecordsReply> On(const LocateRecordsRequest& request);
  StatusOr<GetPlanReply> On(const GetPlanRequest& request);
  StatusOr<DropDatasetReply> On(const DropDatasetRequest& request);
  StatusOr<EmptyReply> On(const SetPhaseRequest& request);
  StatusOr<RequestSaveModelReply> On(const RequestSaveModelRequest& request);
  StatusOr<ReportModelReply> On(const ReportModelRequest& request);
  StatusOr<GetCheckpointReply> On(const GetCheckpointRequest& request) const;
  StatusOr<ListSkippedReply> On(const ListSkippedRequest& request) const;
  StatusReply On(const StatusRequest& request) const;
  ListTrainersReply On(const ListTrainersRequest& request) const;
  ListResultsReply On(const ListResultsRequest& request) const;

  StatusOr<const DatasetState*> AdmitPoll(Poll& poll);
  StatusOr<LeaseId> RecordLastReport(const LeaseProgress& progress);
  void ExchangeTails(const Trainer& trainer, const std::vector<LeaseTail>& handed_back,
                     HeartbeatReply& reply);
  void Settle();

  Journal journal_;
  Leases leases_{journal_};
  PollQueue polls_{journal_, leases_};
  Membership membership_{journal_, leases_, polls_};
  JobBoard board_{journal_};
  LoaderBoard loaders_{journal_};
  Throughput throughput_;
  Sequences sequences_;
};

}  // namespace riomaster
