#pragma once

#include "master/core/core.h"
#include "riomaster/errors.h"
#include "tests/support/fake_data.h"
#include "tests/support/testing.h"

namespace riomaster {

using namespace std::chrono_literals;

// A core that a test talks to as a script of requests and replies.
class CoreScript : public ::testing::Test {
 protected:
  // Each task is one chunk of ten records.
  void Start(uint64_t tasks, const CoreOptions& options = {}) {
    core_.emplace(options, std::vector<Change>(), now_);
    ASSERT_OK(
        core_->AddDataset(kTrainDataset, FakeDataset({std::vector<uint64_t>(tasks, 10)}, 1), true));
  }

  PollId Ask(GetTaskRequest request) {
    core_->GetTask(++polls_, std::move(request), now_);
    return polls_;
  }
  // The state is "parked" if there is no answer yet, and the code if it is an error.
  GetTaskReply AnswerTo(PollId id) {
    CollectAnswers();
    return answers_.contains(id) ? answers_.at(id) : GetTaskReply{"parked"};
  }
  std::optional<GetJobReply> JobAnswerTo(PollId id) {
    CollectAnswers();
    return job_answers_.contains(id) ? std::optional(job_answers_.at(id)) : std::nullopt;
  }
  GetTaskReply Get(GetTaskRequest request = {}) { return AnswerTo(Ask(std::move(request))); }
  Task Take(const std::string& trainer = "") { return Get({trainer}).tasks.at(0); }

  template <class Request>
  typename Request::Reply Call(const Request& request) {
    return core_->Handle(request, now_).value();
  }
  template <class Request>
  Status Refusal(const Request& request) {
    return core_->Handle(request, now_).status();
  }
  void Wait(Duration time) { core_->Tick(now_ += time); }
  RecordCounts Ledger() { return Call(StatusRequest()).datasets.at(kTrainDataset).records; }

  Time now_;
  std::optional<Core> core_;
  PollId polls_ = 0;

 private:
  void CollectAnswers() {
    const Effects effects = core_->TakeEffects();
    for (const auto& [id, reply] : effects.answers)
      answers_[id] = reply.value_or(GetTaskReply{ErrorCodeOf(reply.status())});
    for (const auto& [ids, reply] : effects.job_answers) {
      for (const PollId id : ids) job_answers_[id] = reply;
    }
  }

  std::map<PollId, GetTaskReply> answers_;
  std::map<PollId, GetJobReply> job_answers_;
};

}  // namespace riomaster
