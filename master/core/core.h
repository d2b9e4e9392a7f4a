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

#include <absl/container/flat_hash_map.h>

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "master/core/deadlines.h"
#include "master/core/state.h"
#include "protocol/overview.h"

namespace riomaster {

// A number of records, or a percentage of the dataset's.
struct SkipLimit {
  double amount = 0;
  bool percent = false;
};

enum class Mode { kPs, kCollective, kHeter };
inline constexpr std::array<std::string_view, 3> kModeNames = {"ps", "collective", "heter"};

struct NodeBounds {
  uint64_t min = 0;
  std::optional<uint64_t> max;
};

struct CoreOptions {
  Duration task_timeout = std::chrono::minutes(20);
  uint64_t task_timeout_max = 3;
  Duration trainer_timeout = std::chrono::seconds(30);
  uint64_t task_lost_max = 20;
  std::optional<SkipLimit> max_skipped;
  std::optional<uint64_t> passes;
  Order order;
  std::string job_id;
  NodeBounds nodes;
  Mode mode = Mode::kPs;
  bool keep_changes = false;  // Whether anyone calls TakeChanges.
  uint64_t lease_seed = 0;    // Random for each start, so that no token is ever valid twice.
};

using PollId = uint64_t;

struct Answer {
  PollId poll;
  StatusOr<GetTaskReply> reply;
};

struct JobAnswer {
  std::vector<PollId> polls;
  GetJobReply reply;
};

DatasetIdentity IdentityOf(const Dataset& data);

// Some of what ListSkipped lists, the newest pass first.
std::vector<SkippedRecords> FirstSkips(const DatasetState& dataset, size_t most);

// `train` and `eval`, then the others by name.
std::vector<const DatasetState*> FirstDatasets(const State& state, size_t most);

class Core {
 public:
  // Starts from the state that `history` builds, with all deadlines fresh.
  Core(const CoreOptions& options, const std::vector<Change>& history, Time now);

  // A name that is in use must have the same files.
  Status AddDataset(const std::string& name, std::shared_ptr<const Dataset> data, bool from_flag);

  // Each poll gets one Answer, now or after a later call. Ids must ascend.
  void GetTask(PollId id, GetTaskRequest&& request, Time now);
  // Likewise, with a JobAnswer.
  void GetJob(PollId id, const GetJobRequest& request, Time now);
  // These answer with `wait` or the job as it is, if there is still such a poll.
  void DismissPoll(PollId id);
  void DismissPolls();

  StatusOr<EmptyReply> Handle(const TaskFinishedRequest& request, Time now);
  StatusOr<EmptyReply> Handle(const TaskFailedRequest& request, Time now);
  StatusOr<EmptyReply> Handle(const ReleaseTaskRequest& request, Time now);
  StatusOr<HeartbeatReply> Handle(const HeartbeatRequest& request, Time now);
  StatusOr<RestoreReply> Handle(const RestoreRequest& request, Time now);
  StatusOr<DropDatasetReply> Handle(const DropDatasetRequest& request, Time now);
  StatusOr<GetCheckpointReply> Handle(const GetCheckpointRequest& request, Time now) const;
  StatusOr<ListSkippedReply> Handle(const ListSkippedRequest& request, Time now) const;
  StatusOr<StatusReply> Handle(const StatusRequest& request, Time now) const;
  StatusOr<GetPlanReply> Handle(const GetPlanRequest& request, Time now) const;
  StatusOr<EmptyReply> Handle(const ReportCheckpointRequest& request, Time now);
  StatusOr<RequestSaveModelReply> Handle(const RequestSaveModelRequest& request, Time now);
  StatusOr<ReportModelReply> Handle(const ReportModelRequest& request, Time now);
  StatusOr<EmptyReply> Handle(const SetPhaseRequest& request, Time now);
  StatusOr<ListTrainersReply> Handle(const ListTrainersRequest& request, Time now) const;
  StatusOr<ListResultsReply> Handle(const ListResultsRequest& request, Time now) const;
  // The models come without their checkpoints.
  GetJobReply Summary() const;
  Overview Survey(Time now) const;

  // Expires leases, trainers and polls.
  void Tick(Time now);
  // After an outage, when trainers could not have reached the master.
  void RenewDeadlines(Time now);

  // Whether the job has stopped and no trainer is left to tell.
  bool Done(Time now) const;

  // The effects so far. The caller empties the vectors.
  std::vector<Answer>& answers() { return answers_; }
  std::vector<JobAnswer>& job_answers() { return job_answers_; }
  std::vector<std::string>& warnings() { return warnings_; }

  struct Changes {
    bool snapshot = false;  // If so, `bytes` replaces all earlier changes.
    std::string bytes;
  };
  bool has_changes() const { return !changes_.empty(); }
  // The changes since the last call, or the whole state if `snapshot` asks for it or the set of
  // datasets has changed. So a replay only meets datasets that still exist.
  Changes TakeChanges(bool snapshot);

  const State& state() const { return state_; }
  static DatasetStatus StatusOf(const DatasetState& dataset);

 private:
  struct Poll {
    PollId id;
    GetTaskRequest request;
    std::vector<std::string> stale;
    Time deadline;
    const Trainer* trainer = nullptr;  // If it has a name.
  };

  // A dataset's parked polls, oldest first.
  struct Waiters {
    std::set<PollId> takers;
    std::set<PollId> early;  // They asked for the next pass.
  };

  struct Departure {
    Time seen;
    TrainerInfo trainer;
  };

  struct Stop {
    std::string reason;
    bool failed;
  };

  // core.cc
  void Commit(const Change& change);
  void Record(const Change& change);
  uint64_t ClockMs() const;
  void Warn(std::string warning);
  StatusOr<const DatasetState*> DatasetNamed(const std::string& name) const;
  std::optional<Stop> Overrun() const;
  std::optional<Stop> StopAfter(const DatasetState& dataset, uint64_t passes_done) const;
  std::optional<Stop> StopOf(const DatasetState& dataset) const;
  std::optional<Stop> JobStop() const;

  // dispatch.cc
  StatusOr<const DatasetState*> Admit(Poll& poll, Time now);
  std::optional<StatusOr<GetTaskReply>> Resolve(const Poll& poll, const DatasetState& dataset);
  std::optional<GetTaskReply> Repeat(const Poll& poll) const;
  GetTaskReply Grant(const Poll& poll, const DatasetState& dataset, uint64_t takers, Time now);
  Task Describe(const Lease& lease, bool span_per_chunk) const;

  // polls.cc
  void Park(Poll poll, const DatasetState& dataset);
  Poll Unpark(PollId id);
  void Send(Poll&& poll, StatusOr<GetTaskReply>&& reply);
  void ServePolls(Time now);
  void Review(const std::string& name);
  void Review(const std::vector<PollId>& ids);
  void ShareOut(const DatasetState& dataset, Time now);

  // leases.cc
  StatusOr<LeaseId> Report(const std::string& token, uint64_t consumed,
                           const std::vector<SkipReport>& skipped, Time now);
  bool RecordProgress(LeaseId id, uint64_t consumed, const std::vector<SkipReport>& skipped);
  void Finish(LeaseId id);
  void Release(LeaseId id);
  void Fail(LeaseId id, SkipCause cause, std::string_view detail);
  void RenewLease(const Lease& lease, Time now);

  // trainers.cc
  // Null for a trainer without a name.
  StatusOr<const Trainer*> See(const std::string& trainer, bool heartbeat,
                               const std::optional<TrainerProfile>& profile, Time now);
  void Touch(const Trainer& trainer, Time now);
  void OnSilence(const Trainer& trainer, Time now);
  void EndLeases(const Trainer& trainer, bool lost);
  void RemoveTrainer(const Trainer& trainer, bool lost);

  // membership.cc
  Status CheckJob(const std::string& job_id) const;
  Status CheckProfile(const TrainerProfile& profile, const Trainer* trainer) const;
  bool MovesModel(const std::string& dataset) const;
  void FillSeats(uint64_t nodes_leaving = 0);
  void OnMemberGone(const std::string& name, bool lost);
  bool IsHeld(const Trainer* trainer) const;
  std::string WhyHeld(const Trainer* trainer) const;
  uint64_t FairShare(const Trainer& trainer, const DatasetState& dataset) const;

  // job.cc
  void UpdateJob(JobState job);
  bool IsAnyoneWorking() const;
  void ObserveJob();
  uint64_t JobVersion() const { return state_.job().version + state_.roster().version(); }
  void ServeWatchers(bool expire = false);
  void AnswerWatchers(const std::vector<PollId>& ids);

  // survey.cc
  TrainerInfo InfoOf(const Trainer& trainer, double usual_rate, Time now) const;
  void SampleThroughput();

  // checkpoints.cc
  StatusOr<Checkpoint> Accept(const std::optional<std::string>& text,
                              const DatasetState& dataset) const;
  void Adopt(const DatasetState& dataset, Checkpoint checkpoint, const std::string& owner,
             const std::string& request_key);
  void Oust(const DatasetState& dataset, const std::string& new_owner);

  CoreOptions options_;
  State state_;
  Time now_;         // Of the last request from a trainer with a name, or the last tick.
  Time clock_zero_;  // When the job's clock would have started, had it never stood still.
  uint64_t leases_granted_ = 0;

  Deadlines<LeaseId> lease_deadlines_;
  Deadlines<const Trainer*> trainer_deadlines_;

  std::map<PollId, Poll> polls_;
  std::set<std::pair<Time, PollId>> poll_deadlines_;
  std::map<std::string, Waiters> waiters_;

  std::set<PollId> held_;  // Polls that wait for the job rather than for work.
  bool held_may_go_ = false;
  Time held_reviewed_;
  std::map<PollId, Time> watchers_;  // Parked GetJob calls, all on `watched_version_`.
  uint64_t watched_version_ = 0;
  std::deque<Departure> departures_;
  std::map<std::string, std::deque<uint64_t>> throughput_;  // `consumed`, second by second.
  Time sampled_;

  std::vector<JobAnswer> job_answers_;
  std::vector<Answer> answers_;
  std::vector<std::string> warnings_;
  std::string changes_;
  bool datasets_changed_ = false;
};

}  // namespace riomaster
