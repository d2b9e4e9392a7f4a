// Each part of the core, with no more around it than it needs.

#include "master/core/job_board.h"
#include "master/core/ledger/datasets.h"
#include "master/core/trainers/membership.h"
#include "master/core/views/status_view.h"
#include "riomaster/errors.h"
#include "tests/support/fake_data.h"
#include "tests/support/testing.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;

// A journal with two tasks of ten records.
class WithJournal : public ::testing::Test {
 protected:
  explicit WithJournal(CoreOptions options = {}) : journal_(std::move(options), {}, Time()) {
    RIO_CHECK(AddDataset(journal_, kTrainDataset, data_, /*from_flag=*/false).ok());
  }
  const State& state() const { return journal_.state(); }
  const DatasetState& train() const { return *state().FindDataset(kTrainDataset); }
  void Wait(Duration time) { journal_.AdvanceTo(journal_.now() + time); }

  const std::shared_ptr<const Dataset> data_ = FakeDataset({{10, 10}}, 1);
  Journal journal_;
};

class JournalTest : public WithJournal {
 protected:
  JournalTest() : WithJournal({.keep_changes = true}) {}
};

TEST_F(JournalTest, ClockStandsStillWhileNoMasterRuns) {
  Wait(5s);
  journal_.UpdateJob({.phase = "training"});
  const Journal next({}, HistoryOf(journal_.TakeEffects().changes, data_), Time() + 1h);
  EXPECT_EQ(next.ClockMs(), 5000);
  EXPECT_EQ(next.state().Snapshot(), state().Snapshot());
}

TEST_F(JournalTest, OnlyAnotherSetOfDatasetsNeedsASnapshotAndAnEqualJobIsNoChange) {
  EXPECT_TRUE(journal_.TakeEffects().needs_snapshot);
  journal_.UpdateJob(state().job());
  EXPECT_THAT(journal_.TakeEffects().changes, IsEmpty());
  journal_.UpdateJob({.phase = "training"});
  EXPECT_FALSE(journal_.TakeEffects().needs_snapshot);
  journal_.Commit(DatasetDropped{kTrainDataset});
  EXPECT_TRUE(journal_.TakeEffects().needs_snapshot);
}

class LeasesTest : public WithJournal {
 protected:
  LeasesTest() : WithJournal({.task_timeout = 10s, .task_timeout_max = 0}) {}
  LeaseId Grant() { return leases_.Grant(train(), train().pass.Next(""), {}).grant.lease; }
  Leases leases_{journal_};
};

TEST_F(LeasesTest, ExpiryCostsAnAttemptOnlyWithoutProgress) {
  Grant();
  EXPECT_TRUE(leases_.RecordProgress(Grant(), {.consumed = 4}));
  Wait(10s);
  leases_.FailExpired([](const Trainer&) { return Duration(); });
  EXPECT_EQ(train().pass.records(), (RecordCounts{20, 6, 0, 4, 10}));
  EXPECT_THAT(journal_.TakeEffects().warnings,
              ElementsAre(HasSubstr("giving up on train task 0"), HasSubstr("dispatched again")));
}

TEST_F(LeasesTest, OutageAndVoidedLeasesExpireNothing) {
  Grant();
  journal_.Commit(Restored{kTrainDataset});
  Grant();
  Wait(9s);
  leases_.RenewAllDeadlines();
  Wait(9s);
  leases_.FailExpired([](const Trainer&) { return Duration(); });
  EXPECT_EQ(train().pass.records().pending, 10);
  Wait(1s);
  leases_.FailExpired([](const Trainer&) { return Duration(); });
  EXPECT_EQ(train().pass.records(), (RecordCounts{20, 10, 0, 0, 10}));
}

class PollQueueTest : public WithJournal {
 protected:
  // Two polls take the two tasks, and a third waits.
  PollQueueTest() {
    for (PollId id = 1; id <= 3; ++id) polls_.Add({id, {.pass = 0}, {}, Time() + 5s}, train());
    RIO_CHECK(journal_.TakeEffects().answers.size() == 2);
  }
  std::string Served() {
    polls_.Serve();
    const std::vector<Answer> answers = journal_.TakeEffects().answers;
    if (answers.empty()) return "parked";
    return answers[0].reply.ok() ? answers[0].reply->state : ErrorCodeOf(answers[0].reply.status());
  }
  Leases leases_{journal_};
  PollQueue polls_{journal_, leases_};
};

TEST_F(PollQueueTest, SeesARelease) {
  EXPECT_EQ(Served(), "parked");
  leases_.Release(state().LeaseIds()[0]);
  EXPECT_EQ(Served(), "ok");
}

TEST_F(PollQueueTest, SeesANewOwner) {
  journal_.Commit(Restored{kTrainDataset, {}, {.owner = "loader"}});
  EXPECT_EQ(Served(), "superseded");
}

TEST_F(PollQueueTest, SeesTheDatasetGo) {
  journal_.Commit(DatasetDropped{kTrainDataset});
  EXPECT_EQ(Served(), "unknown_dataset");
}

TEST_F(PollQueueTest, SeesTheDeadline) {
  Wait(5s);
  EXPECT_EQ(Served(), "wait");
  EXPECT_EQ(polls_.size(), 0);
}

class MembershipTest : public WithJournal {
 protected:
  MembershipTest() : WithJournal({.trainer_timeout = 10s, .nodes = {0, 1}}) {}
  const Trainer& Register(const std::string& name) {
    return *membership_.RegisterTrainer(name, /*heartbeat=*/true, {}).value();
  }
  Leases leases_{journal_};
  PollQueue polls_{journal_, leases_};
  Membership membership_{journal_, leases_, polls_};
};

TEST_F(MembershipTest, SilentMemberLeavesItsSeatAndItsRecordsToTheNextInLine) {
  leases_.Grant(train(), train().pass.Next(""), {.trainer = Register("a").name});
  Wait(5s);
  const Trainer& next = Register("b");
  EXPECT_TRUE(next.stands_by());
  Wait(5s);
  membership_.RemoveSilentTrainers();
  EXPECT_EQ(next.rank, 0);
  EXPECT_EQ(membership_.departures().at(0).trainer.state, "lost");
  EXPECT_EQ(JobStatus(state(), {}).datasets.at(kTrainDataset).records.todo, 20);
}

TEST_F(MembershipTest, NewOwnerEvictsOnlyThoseAtWork) {
  leases_.Grant(train(), train().pass.Next(""), {.trainer = Register("a").name});
  Register("b");
  membership_.EvictOtherTrainers(train(), "loader");
  EXPECT_EQ(state().FindTrainer("a")->registration.evicted_from, kTrainDataset);
  EXPECT_EQ(state().FindTrainer("b")->registration.evicted_from, "");
}

using JobBoardTest = WithJournal;

TEST_F(JobBoardTest, AllWatchersShareOneAnswerWhenTheVersionMoves) {
  JobBoard board(journal_);
  board.Watch(1, {.wait_ms = 1000});
  board.Watch(2, {.wait_ms = 1000});
  board.Serve();
  EXPECT_THAT(journal_.TakeEffects().job_answers, IsEmpty());
  ASSERT_OK(board.SetPhase({"training"}).status());
  board.Serve();
  const JobAnswer answer = journal_.TakeEffects().job_answers.at(0);
  EXPECT_THAT(answer.polls, ElementsAre(1, 2));
  EXPECT_EQ(answer.reply.phase, "training");
}

}  // namespace
}  // namespace riomaster
