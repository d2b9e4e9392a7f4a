#pragma once

#include <map>
#include <vector>

#include "master/core/ledger/journal.h"

namespace riomaster {

// What trainers tell each other through the master: the phase, the models and who saves. Watchers
// are parked GetJob calls, and each gets one JobAnswer.
class JobBoard {
 public:
  explicit JobBoard(Journal& journal) : journal_(journal) {}

  StatusOr<EmptyReply> SetPhase(const SetPhaseRequest& request);
  StatusOr<RequestSaveModelReply> RequestSaveModel(const RequestSaveModelRequest& request);
  StatusOr<ReportModelReply> ReportModel(const ReportModelRequest& request);

  void Watch(PollId id, const GetJobRequest& request);
  // Answers the watchers if the job's version has moved.
  void Serve();
  // Answers those whose time is up, and looks for changes that no request makes directly.
  void Tick();
  // These answer with the job as it is. An id that is no watcher's is passed over.
  void Dismiss(PollId id);
  void DismissAll();

 private:
  void ObserveJob();
  void AnswerWatchers(std::vector<PollId> ids);

  Journal& journal_;
  const State& state_ = journal_.state();
  std::map<PollId, Time> watchers_;  // Their deadlines. All are on `watched_version_`.
  uint64_t watched_version_ = 0;
};

}  // namespace riomaster
