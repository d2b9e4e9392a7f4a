#include "riomaster/checkpoint.h"
#include "tests/support/core_fixture.h"

namespace riomaster {
namespace {

using Tasks = CoreScript;
using Passes = CoreScript;
using Checkpoints = CoreScript;

TEST_F(Tasks, FourthTimeoutFailsTheTaskAndALateFinishChangesNothing) {
  Start(1);
  Task task;
  for (uint64_t attempt = 1; attempt <= 4; ++attempt) {
    task = Take();
    EXPECT_EQ(task.attempt, attempt);
    Wait(20min - 1ms);
    EXPECT_EQ(Get().state, "wait");
    Wait(1ms);
  }
  EXPECT_TRUE(kStaleLease.Matches(Refusal(TaskFinishedRequest{task.lease})));
  EXPECT_EQ(Ledger(), (RecordCounts{10, 0, 0, 0, 10}));
  EXPECT_EQ(Get().state, "pass_done");
  EXPECT_EQ(Get().skipped, 10);
  EXPECT_EQ(Call(ListSkippedRequest()).skipped.at(0).reason, "attempt 4 timed out after 20m");
}

TEST_F(Tasks, RepeatedRequestGetsTheSameLeasesAndItsFinishIsStale) {
  Start(5);
  const GetTaskRequest request{
      .trainer = "a", .max_tasks = 2, .request_id = "r", .finished = {Take().lease}};
  const GetTaskReply first = Get(request);
  const GetTaskReply second = Get(request);
  EXPECT_EQ(second.tasks, first.tasks);
  EXPECT_THAT(first.stale, IsEmpty());
  EXPECT_EQ(second.stale, request.finished);
  EXPECT_EQ(Ledger(), (RecordCounts{50, 20, 20, 10, 0}));
  EXPECT_EQ(Get({.request_id = "r"}).state, "bad_request");
}

TEST_F(Tasks, SilentTrainerLosesOnlyTheUnconsumedPartAndPreemptionIsFree) {
  Start(1, {.task_timeout_max = 0, .task_lost_max = 0});
  for (uint64_t position = 0; position < 10; ++position) {
    const Task task = Take("a");
    EXPECT_EQ(std::pair(task.position, task.records), std::pair(position, 10 - position));
    Call(HeartbeatRequest{"a", {{task.lease, 1}}});
    Wait(30s);
  }
  EXPECT_EQ(Ledger(), (RecordCounts{10, 0, 0, 10, 0}));
}

TEST_F(Tasks, SilenceHasItsOwnBudget) {
  Start(1, {.task_timeout_max = 0, .task_lost_max = 2});
  for (int attempt = 0; attempt < 3; ++attempt) {
    Call(HeartbeatRequest{"a"});
    Take("a");
    Wait(30s);
  }
  EXPECT_EQ(Call(ListSkippedRequest()).skipped.at(0).cause, "trainer_lost");
}

TEST_F(Tasks, TrainerThatNeverHeartbeatsKeepsItsLeaseUntilTheTaskTimeout) {
  Start(1);
  const Task task = Take("a");
  Wait(19min);
  ASSERT_OK(Refusal(TaskFinishedRequest{task.lease}));
}

TEST_F(Tasks, StuckTrainerTimesOutButProgressRenewsPrefetchedLeases) {
  Start(2, {.task_timeout = 20s});
  const Task first = Take("a");
  const Task second = Take("a");
  const auto beat = [&](uint64_t consumed) {
    Wait(15s);
    return Call(HeartbeatRequest{"a", {{first.lease, consumed}, {second.lease, 0}}}).stale;
  };
  for (const uint64_t consumed : {1, 2, 3, 3}) EXPECT_THAT(beat(consumed), IsEmpty());
  EXPECT_THAT(beat(3), ElementsAre(first.lease, second.lease));
}

TEST_F(Tasks, FailedTaskGoesToAnotherTrainerThatWaits) {
  Start(1);
  const Task task = Take("broken");
  const PollId broken = Ask({.trainer = "broken", .wait_ms = 1000});
  const PollId other = Ask({.trainer = "other", .wait_ms = 1000});
  Call(TaskFailedRequest{task.lease, "no mount"});
  EXPECT_EQ(AnswerTo(broken).state, "parked");
  EXPECT_EQ(AnswerTo(other).tasks.at(0).records, 10);
}

TEST_F(Tasks, MovingOnRenewsALeaseWithoutConsumingIt) {
  Start(1, {.task_timeout = 10s});
  const Task task = Get({.trainer = "slow", .positions = true}).tasks.at(0);
  for (uint64_t reached = 1; reached <= 10; ++reached) {
    Wait(9s);
    EXPECT_TRUE(
        Call(HeartbeatRequest{"slow", {{.lease = task.lease, .reached = reached}}}).stale.empty());
  }
  EXPECT_EQ(Ledger().pending, 10);
  Wait(10s);
  EXPECT_EQ(Ledger().todo, 10);
}

TEST_F(Tasks, ATrainerThatNeverSucceedsGetsNothingSkipped) {
  Start(30, {.task_timeout_max = 0});
  for (int round = 0; round < 400; ++round) {
    for (const Task& task : Get({.trainer = "broken", .positions = true}).tasks)
      Call(TaskFailedRequest{.lease = task.lease, .reason = "no GPU", .reached = 1});
    for (const Task& task : Get({.trainer = "sound", .positions = true}).tasks)
      Call(TaskFinishedRequest{task.lease});
    Wait(100ms);
  }
  EXPECT_EQ(Ledger().done, 300);
}

TEST_F(Tasks, FailuresThatWereTracedDoNotUseUpThePlainAttempts) {
  Start(1, {.task_timeout_max = 1});
  Call(TaskFailedRequest{.lease = Get({.trainer = "a", .positions = true}).tasks.at(0).lease,
                         .reached = 10});
  Call(TaskFailedRequest{Take("curl").lease});
  EXPECT_EQ(Ledger().skipped, 0);
}

TEST_F(Tasks, ReleasedRestIsSplitAmongThoseWhoWait) {
  Start(1, {.task_timeout_max = 0});
  const Task task = Take();
  const std::array polls{Ask({.wait_ms = 9}), Ask({.wait_ms = 9}), Ask({.wait_ms = 9})};
  EXPECT_EQ(Ledger().pending, 10);
  Call(ReleaseTaskRequest{task.lease, 1});
  for (uint64_t i = 0; i < 3; ++i) {
    const Task part = AnswerTo(polls[i]).tasks.at(0);
    EXPECT_THAT(RecordsIn(part), ElementsAre(1 + 3 * i, 2 + 3 * i, 3 + 3 * i));
    EXPECT_EQ(std::pair(part.id, part.attempt), std::pair(task.id, task.attempt));
  }
}

TEST_F(Tasks, HolderIsAskedForWhatIsBeyondItsShareAndKeepsItUntilItSaysSo) {
  Start(2, {.task_timeout_max = 0});
  const std::vector<Task> held = Get({.trainer = "a", .max_tasks = 2}).tasks;
  HeartbeatRequest beat{
      .trainer = "a", .progress = {{held[0].lease, 2}}, .hand_back = std::vector<LeaseTail>()};
  EXPECT_FALSE(Call(beat).wanted.has_value());
  const std::array polls{Ask({.trainer = "b", .wait_ms = 9}), Ask({.trainer = "c", .wait_ms = 9})};
  EXPECT_FALSE(Call(HeartbeatRequest{"a"}).wanted.has_value());
  beat.hand_back = Call(beat).wanted;
  EXPECT_EQ(AnswerTo(polls[0]).state, "parked");
  Call(beat);
  EXPECT_THAT(RecordsIn(AnswerTo(polls[0]).tasks.at(0)), ElementsAre(8, 9));
  EXPECT_EQ(AnswerTo(polls[1]).tasks.at(0).records, 10);
  EXPECT_FALSE(Call(beat).wanted.has_value());
  Call(TaskFinishedRequest{held[0].lease});
  EXPECT_EQ(Ledger(), (RecordCounts{20, 0, 12, 8, 0}));
}

TEST_F(Tasks, TrainerThatWaitsForAFileKeepsItsLease) {
  Start(1, {.task_timeout = 20s, .task_timeout_max = 0});
  const Task task = Take("a");
  for (int beats = 0; beats < 3; ++beats) {
    Wait(15s);
    EXPECT_THAT(
        Call(HeartbeatRequest{.trainer = "a", .progress = {{task.lease}}, .retrying = true}).stale,
        IsEmpty());
  }
}

TEST_F(Tasks, ReportsOutsideTheLeaseAreRefusedWhole) {
  Start(2);
  const Task task = Take("a");
  EXPECT_TRUE(kBadRequest.Matches(Refusal(ReleaseTaskRequest{task.lease, 11})));
  EXPECT_TRUE(kBadRequest.Matches(Refusal(TaskFinishedRequest{task.lease, {{0, 1}, {9, 2}}})));
  EXPECT_EQ(Ledger(), (RecordCounts{20, 10, 10, 0, 0}));
}

TEST_F(Passes, NextOpensOnlyWhenTheCurrentIsDone) {
  Start(2);
  const Task first = Take();
  EXPECT_EQ(Get({.pass = 1}).state, "pass_not_done");
  EXPECT_EQ(Get({.pass = 2}).state, "pass_ahead");
  const Task second = Take();
  EXPECT_EQ(Get({.pass = 1, .finished = {first.lease}}).state, "wait");
  const PollId next = Ask({.pass = 1, .wait_ms = 1000});
  const PollId current = Ask({.wait_ms = 1000});
  Call(TaskFinishedRequest{second.lease});
  EXPECT_EQ(AnswerTo(current).state, "pass_done");
  EXPECT_EQ(AnswerTo(next).state, "ok");
  EXPECT_EQ(Get({.pass = 0}).state, "pass_done");
  EXPECT_EQ(Get({.pass = 0}).pass, 1);
}

TEST_F(Passes, WaitingForTheNextDoesNotStrandADeadTrainersTask) {
  Start(1, {.task_timeout = 1s});
  Take();
  const PollId next = Ask({.pass = 1, .wait_ms = 5000});
  Wait(1s);
  EXPECT_EQ(AnswerTo(next).state, "pass_not_done");
}

TEST_F(Passes, SkippedRecordsGetAFreshChanceAndARestoreReopensAStoppedJob) {
  Start(1, {.task_timeout_max = 0, .passes = 2});
  Call(TaskFailedRequest{Take().lease});
  EXPECT_EQ(Get({.finished = {Take().lease}}).state, "stopped");
  EXPECT_EQ(Ledger(), (RecordCounts{10, 0, 0, 10, 0}));
  EXPECT_EQ(Call(ListSkippedRequest()).skipped.at(0).pass, 0);
  Call(RestoreRequest());
  EXPECT_EQ(Get().state, "ok");
}

TEST_F(Passes, OfAnEmptyDatasetAreDoneAtOnce) {
  Start(0);
  EXPECT_EQ(Get().state, "pass_done");
  EXPECT_EQ(Get({.pass = 1}).state, "pass_done");
  Call(RestoreRequest{.checkpoint = Call(GetCheckpointRequest()).checkpoint});
  Start(0, {.passes = kMaxJsonInteger});
  EXPECT_EQ(Get().state, "stopped");
}

TEST_F(Passes, MaxSkippedStopsTheJobButDroppedRecordsDoNotCount) {
  Start(4, {.max_skipped = SkipLimit{5, true}});
  Checkpoint dropped = DecodeCheckpoint(Call(GetCheckpointRequest()).checkpoint).value();
  dropped.started = {{0, 1}};
  dropped.skipped = {{{0, 0, 10}, SkipCause::kDropped}};
  Call(RestoreRequest{.checkpoint = EncodeCheckpoint(dropped)});
  Call(TaskFinishedRequest{Take().lease, {{0, 2}}});
  Call(TaskFinishedRequest{Take().lease, {{0, 1}}});
  EXPECT_EQ(Get().reason, "3 records of train were skipped in pass 0, more than --max_skipped 5%");
}

TEST_F(Checkpoints, BrandNewMasterResumesExactlyAtEveryRecord) {
  const CoreOptions options{.passes = 2, .order = {true, 5}};
  // Consumes one record at a time, to the end of the job.
  const auto drain = [&](std::vector<std::string>* checkpoints) {
    std::vector<uint64_t> order;
    while (true) {
      if (checkpoints) checkpoints->push_back(Call(GetCheckpointRequest()).checkpoint);
      const GetTaskReply reply = Get();
      if (reply.state != "ok") return order;
      order.push_back(RecordsIn(reply.tasks[0])[0]);
      Call(ReleaseTaskRequest{reply.tasks[0].lease, 1});
    }
  };
  Start(3, options);
  std::vector<std::string> checkpoints;
  const std::vector<uint64_t> order = drain(&checkpoints);
  ASSERT_EQ(order.size(), 60);
  EXPECT_FALSE(std::equal(order.begin(), order.begin() + 30, order.begin() + 30));
  for (int done = 0; done <= 60; ++done) {
    Start(3, {.passes = 2});
    Call(RestoreRequest{.checkpoint = checkpoints[done]});
    EXPECT_EQ(drain(nullptr), std::vector(order.begin() + done, order.end()));
  }
}

TEST_F(Checkpoints, RepeatedRestoreDoesNotRewindTwice) {
  Start(2);
  const Task voided = Take();
  Call(RestoreRequest{.trainer = "a", .request_id = "r"});
  EXPECT_TRUE(kStaleLease.Matches(Refusal(TaskFinishedRequest{voided.lease})));
  Call(TaskFinishedRequest{Take().lease});
  Call(RestoreRequest{.trainer = "a", .request_id = "r"});
  EXPECT_EQ(Ledger().done, 10);
}

TEST_F(Checkpoints, OwnerShutsOthersOutAndItsLeasesNeverExpire) {
  Start(2);
  Take("old");
  Call(RestoreRequest{.trainer = "new", .exclusive = true});
  EXPECT_EQ(Get({"old"}).state, "superseded");
  EXPECT_TRUE(kSuperseded.Matches(Refusal(HeartbeatRequest{"old"})));
  const Task task = Take("new");
  Call(HeartbeatRequest{"new"});
  Wait(100h);
  ASSERT_OK(Refusal(TaskFinishedRequest{task.lease}));
}

TEST_F(Checkpoints, PositionOfALoaderIsCountedWithoutRunsAndSurvivesASnapshot) {
  Start(10, {.order = {true, 1}});
  LoaderState state = DecodeLoaderState(Call(GetCheckpointRequest()).checkpoint).value();
  Call(
      ReportPositionRequest{.trainer = "a", .checkpoint = EncodeLoaderState(state), .claim = true});
  EXPECT_EQ(Get({"a"}).state, "superseded");
  state.cuts = {{7, 30}, {12, 66}};
  state.unlisted_damage = 2;
  Call(ReportDamageRequest{.skipped = {{0, 0, 1}}});
  Call(ReportPositionRequest{.trainer = "a", .checkpoint = EncodeLoaderState(state)});
  EXPECT_EQ(Ledger(), (RecordCounts{100, 4, 0, 94, 2}));
  Call(ReportPositionRequest{
      .trainer = "a", .checkpoint = EncodeLoaderState(state), .drop_rest = true});
  EXPECT_EQ(Ledger(), (RecordCounts{100, 0, 0, 94, 6}));

  const std::string snapshot = core_->state().Snapshot();
  const State replayed(
      HistoryOf(snapshot, core_->state().FindDataset(kTrainDataset)->definition.data));
  EXPECT_EQ(replayed.Snapshot(), snapshot);
  EXPECT_EQ(replayed.FindDataset(kTrainDataset)->pass.records(), Ledger());
  state.cuts.push_back({1, 5});
  EXPECT_TRUE(kBadCheckpoint.Matches(
      Refusal(ReportPositionRequest{.trainer = "a", .checkpoint = EncodeLoaderState(state)})));
}

TEST_F(Checkpoints, OfAnotherDatasetOrDamagedIsRefusedWithTheCause) {
  Start(2);
  std::string checkpoint = Call(GetCheckpointRequest()).checkpoint;
  Start(3);
  EXPECT_THAT(Message(Refusal(RestoreRequest{.checkpoint = checkpoint})),
              HasSubstr("records: 20 then, 30 now"));
  checkpoint[10] ^= 1;
  EXPECT_THAT(Message(Refusal(RestoreRequest{.checkpoint = checkpoint})), HasSubstr("damaged"));
}

TEST_F(Checkpoints, OfAMillionShuffledTasksWithAThousandLeasesIsSmall) {
  Start(1000000, {.order = {true, 1}});
  for (int i = 0; i < 1000; ++i) {
    const GetTaskReply reply = Get({.max_tasks = 8});
    for (int j = 1; j < 8; ++j) Call(TaskFinishedRequest{reply.tasks[j].lease});
    Call(HeartbeatRequest{"a", {{reply.tasks[0].lease, 3}}});
  }
  EXPECT_EQ(Ledger().pending, 7000);
  EXPECT_LT(Call(GetCheckpointRequest()).checkpoint.size(), 64 << 10);
}

}  // namespace
}  // namespace riomaster
