#include "tests/support/core_fixture.h"

namespace riomaster {
namespace {

class Job : public CoreScript {
 protected:
  HeartbeatReply Join(const std::string& name, TrainerProfile profile = {}) {
    return Call(HeartbeatRequest{.trainer = name, .profile = std::move(profile)});
  }
  void Leave(const std::string& name) { Call(HeartbeatRequest{.trainer = name, .leaving = true}); }
  // Gives it a measured rate, by a task of ten records.
  void Measure(const std::string& name, Duration time) {
    const Task task = Take(name);
    Wait(time);
    Call(TaskFinishedRequest{task.lease});
  }
  PollId Watch(const GetJobRequest& request = {}) {
    core_->GetJob(++polls_, request, now_);
    return polls_;
  }
};

TEST_F(Job, WaitsForItsFewestNodesAndGoesOnWhenItShrinks) {
  Start(5, {.nodes = {3, 4}});
  EXPECT_EQ(Get({"a"}).reason, "waiting for 3 nodes (--nnodes), of which 1 have joined");
  const PollId waiting = Ask({.trainer = "a", .wait_ms = 1000});
  Join("group", {.nodes = 2});
  EXPECT_EQ(AnswerTo(waiting).state, "ok");
  Leave("group");
  EXPECT_EQ(Get({"a"}).state, "ok");
  EXPECT_THAT(Message(Refusal(HeartbeatRequest{.trainer = "big", .profile = {{.nodes = 5}}})),
              HasSubstr("at most 4"));
}

TEST_F(Job, NewcomerStandsByAndTakesThePlaceOfTheNextToLeave) {
  Start(5, {.nodes = {0, 3}});
  for (const char* name : {"a", "b", "c"}) Join(name);
  const uint64_t version = Join("a").membership_version;
  EXPECT_THAT(Get({"d"}).reason.value_or(""), HasSubstr("standing by"));
  EXPECT_EQ(Join("d").rank, std::nullopt);
  EXPECT_EQ(Join("d").membership_version, version);
  const PollId waiting = Ask({.trainer = "d", .wait_ms = 1000});
  Leave("a");
  EXPECT_EQ(AnswerTo(waiting).state, "ok");
  EXPECT_THAT((std::array{Join("d").rank, Join("b").rank, Join("c").rank}), ElementsAre(0, 1, 2));
  EXPECT_GT(Join("d").membership_version, version);
  Leave("b");
  EXPECT_THAT((std::array{Join("d").rank, Join("c").rank}), ElementsAre(0, 1));
}

TEST_F(Job, TrainerThatStandsByHearsOfTheEnd) {
  Start(1, {.nodes = {1, 1}});
  const Task task = Take("a");
  const PollId waiting = Ask({.trainer = "b", .wait_ms = 60000});
  Call(TaskFinishedRequest{task.lease});
  Wait(1s);
  EXPECT_EQ(AnswerTo(waiting).state, "pass_done");
}

TEST_F(Job, TrainerOfAnotherJobIsRefused) {
  Start(1, {.job_id = "mine"});
  EXPECT_EQ(Get({.trainer = "a", .job_id = "other"}).state, "wrong_job");
  EXPECT_EQ(Call(StatusRequest()).trainers, 0);
}

TEST_F(Job, CollectiveFailsTogetherAndWaitsForMembersAndARestore) {
  Start(4, {.task_timeout_max = 0, .nodes = {2, 2}, .mode = Mode::kCollective});
  Join("a");
  Join("b");
  const Task task = Take("a");
  Take("b");
  Wait(20s);
  Join("a");
  Wait(10s);
  const HeartbeatReply told = Call(HeartbeatRequest{"a", {{task.lease, 1}}});
  EXPECT_THAT(told.stale, ElementsAre(task.lease));
  EXPECT_EQ(told.rollbacks, 1);
  EXPECT_EQ(Ledger().todo, 40);
  Join("c");
  EXPECT_EQ(Get({"a"}).reason, "waiting for a Restore, since a member of the collective was lost");
  Leave("c");
  Call(RestoreRequest());
  EXPECT_THAT(Get({"a"}).reason.value_or(""), HasSubstr("waiting for 2 nodes"));
  Join("d");
  EXPECT_EQ(Take("a").attempt, 1);
}

TEST_F(Job, CollectiveRollsBackOnceForOneLossAndOnlyItsTrainingDataLiftsThat) {
  Start(4, {.mode = Mode::kCollective});
  ASSERT_OK(core_->AddDataset("other", FakeDataset({{1}}, 1), false));
  Take("a");
  Leave("a");
  Call(RestoreRequest{"other"});
  EXPECT_EQ(Get({"b"}).state, "wait");
  Call(RestoreRequest());
  const Task task = Take("b");
  Leave("a");
  ASSERT_OK(Refusal(TaskFinishedRequest{task.lease}));
}

TEST_F(Job, CollectiveEvaluatesWithoutItsNodesAndWithoutARestore) {
  Start(4, {.nodes = {2, 2}, .mode = Mode::kCollective});
  ASSERT_OK(core_->AddDataset(kEvalDataset, FakeDataset({{1, 1, 1}}, 1), true));
  EXPECT_EQ(Get({"a", kEvalDataset}).state, "ok");
  Join("b");
  Leave("b");
  EXPECT_EQ(Join("a").rollbacks, 0);
  Join("b");
  Take("b");
  Leave("b");
  EXPECT_EQ(Get({"a"}).state, "wait");
  EXPECT_EQ(Call(StatusRequest()).datasets.at(kEvalDataset).records.pending, 1);
  const GetTaskReply reply = Get({"a", kEvalDataset});
  EXPECT_EQ(std::pair(reply.state, reply.rollbacks.has_value()),
            std::pair(std::string("ok"), false));
  EXPECT_EQ(Call(GetPlanRequest{"a", kEvalDataset}).state, "ok");
}

TEST_F(Job, GroupThatDoesNotFitDoesNotKeepTheJobFromStarting) {
  Start(4, {.nodes = {4, 4}});
  Join("three", {.nodes = 3});
  Join("two", {.nodes = 2});
  Leave("stranger");
  EXPECT_EQ(Get({"three"}).state, "wait");
  EXPECT_EQ(Get({"one"}).state, "ok");
  EXPECT_TRUE(
      kBadRequest.Matches(Refusal(HeartbeatRequest{.trainer = "one", .profile = {{.nodes = 2}}})));
}

TEST_F(Job, HeterSplitsTheLastTasksByRate) {
  Start(4, {.mode = Mode::kHeter});
  Measure("fast", 1s);
  Measure("slow", 4s);
  EXPECT_EQ(Take("slow").records, 4);
  uint64_t fast = 0;
  for (const Task& task : Get({.trainer = "fast", .max_tasks = 9}).tasks) fast += task.records;
  EXPECT_EQ(fast, 16);
  EXPECT_THAT(Call(ListTrainersRequest()).trainers,
              ElementsAre(::testing::Field(&TrainerInfo::straggler, false),
                          ::testing::Field(&TrainerInfo::straggler, true)));
}

TEST_F(Job, LocalTasksComeFirstAndOthersWhenTheyRunOut) {
  for (const bool shuffle : {false, true}) {
    core_.emplace(CoreOptions{.order = {shuffle, 1}}, std::vector<Change>(), now_);
    // The files are /0, /3 and /6.
    ASSERT_OK(
        core_->AddDataset(kTrainDataset, FakeDataset({{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}, 1), true));
    Join("a", {.local_paths = {"/3", "/nothing"}});
    Call(ReleaseTaskRequest{Take("a").lease});
    std::vector<uint64_t> ids(9);
    for (uint64_t& id : ids) id = Take("a").id;
    EXPECT_THAT(std::vector(ids.begin(), ids.begin() + 3),
                ::testing::UnorderedElementsAre(3, 4, 5));
    EXPECT_EQ(Ledger().todo, 0);
  }
}

TEST_F(Job, TrainerThatIsGoneIsListedForAWhile) {
  Start(1);
  Join("a", {.host = "h", .device = "d"});
  Wait(30s);
  const TrainerInfo gone = Call(ListTrainersRequest()).trainers.at(0);
  EXPECT_EQ(std::tie(gone.state, gone.profile.host, gone.silent_ms),
            std::tuple("lost", "h", 30000));
  Wait(10min);
  EXPECT_THAT(Call(ListTrainersRequest()).trainers, IsEmpty());
}

TEST_F(Job, OneTrainerSavesAtATime) {
  Start(1);
  const auto granted = [&](const char* name) {
    return Call(RequestSaveModelRequest{name, 1000}).granted;
  };
  EXPECT_TRUE(granted("a"));
  Wait(900ms);
  EXPECT_TRUE(granted("a"));
  Wait(900ms);
  EXPECT_FALSE(granted("b"));
  Wait(100ms);
  EXPECT_TRUE(granted("b"));
}

TEST_F(Job, KeepsTheLatestAndTheBestModel) {
  Start(1);
  EXPECT_TRUE(Call(ReportModelRequest{"first", 0.5, true}).best);
  EXPECT_TRUE(Call(ReportModelRequest{"better", -0.25, true}).best);
  EXPECT_FALSE(Call(ReportModelRequest{"worse", 0.1, true}).best);
  EXPECT_FALSE(Call(ReportModelRequest{"unmeasured"}).best);
  EXPECT_EQ(core_->Summary().best_model.value_or(Model()).name, "better");
  EXPECT_EQ(core_->Summary().latest_model.value_or(Model()).name, "unmeasured");
}

TEST_F(Job, GetJobWaitsForAChange) {
  Start(1);
  const auto job = [&](PollId id) {
    return JobAnswerTo(id).value_or(GetJobReply{.phase = "parked"});
  };
  const PollId phase = Watch({job(Watch()).version, 5000});
  Wait(1s);
  EXPECT_EQ(job(phase).phase, "parked");
  Call(SetPhaseRequest{"self_playing"});
  EXPECT_EQ(job(phase).phase, "self_playing");
  const PollId work = Watch({job(phase).version, 5000});
  Take();
  Wait(1ms);
  EXPECT_TRUE(job(work).working);
  const PollId nothing = Watch({job(work).version, 5000});
  Wait(5s);
  EXPECT_EQ(job(nothing).version, job(work).version);
}

TEST_F(Job, LeaseThatChangesHandsWakesNoWatcher) {
  Start(1, {.task_timeout = 1s});
  Take();
  const PollId next = Ask({.wait_ms = 5000});
  const PollId watcher = Watch({.wait_ms = 5000});
  Wait(1s);
  EXPECT_EQ(AnswerTo(next).state, "ok");
  EXPECT_FALSE(JobAnswerTo(watcher).has_value());
}

TEST_F(Job, ResultsCountTheTimeWithWorkAndAreBounded) {
  Start(3);
  Join("a", {.device = "d"});
  Measure("a", 2s);
  Wait(9s);
  const Task failing = Take("a");
  Wait(1s);
  Call(TaskFailedRequest{failing.lease});
  Measure("a", 2s);
  const Result row = Call(ListResultsRequest()).results.at(0);
  EXPECT_EQ(std::tie(row.device, row.records, row.seconds, row.records_per_second, row.failures),
            std::tuple("d", 20, 5.0, 4.0, 1));
  for (int i = 0; i < 30005; ++i) {
    Call(ReleaseTaskRequest{Take(std::to_string(i)).lease});
  }
  EXPECT_EQ(Call(ListResultsRequest()).results.size(), 30000);
}

TEST_F(Job, ChoiceOfFilesWaitsForARankWhoseJobLives) {
  Start(1, {.grow = true});
  const auto first = [](const std::string& trainer) {
    return ChooseFilesRequest{.key = "k", .trainer = trainer, .ranks = 2};
  };
  Call(RestoreRequest{.trainer = "owner", .exclusive = true});
  Call(ChooseFilesRequest{.key = "k", .trainer = "other", .rank = 1, .ranks = 2});
  for (int i = 0; i < 100; ++i) {
    Wait(10s);
    Join("owner");
  }
  EXPECT_FALSE(core_->NeedsListing(first("owner")));
  Leave("owner");
  EXPECT_TRUE(core_->NeedsListing(first("later")));
}

TEST_F(Job, TaskMapAddsUpToTheLedger) {
  Start(100003, {.task_timeout_max = 0, .order = {true, 1}});
  const std::vector<Task> tasks = Get({.max_tasks = 1000}).tasks;
  for (int i = 0; i < 900; ++i) Call(TaskFinishedRequest{tasks[i].lease});
  Call(TaskFailedRequest{tasks[900].lease});
  Call(ReleaseTaskRequest{tasks[901].lease});
  const DatasetOverview shown = core_->Survey({}, now_).datasets.rows.at(0);
  TaskCounts sum;
  for (const TaskCounts& cell : shown.cells) {
    sum = {sum.total + cell.total, sum.todo + cell.todo, sum.pending + cell.pending,
           sum.done + cell.done, sum.failed + cell.failed};
  }
  EXPECT_EQ(sum, (TaskCounts{100003, 99004, 98, 900, 1}));
  EXPECT_LE(shown.cells.size(), 600);
}

}  // namespace
}  // namespace riomaster
