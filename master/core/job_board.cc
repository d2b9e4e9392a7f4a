#include "master/core/job_board.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "master/core/checks.h"
#include "master/core/rules.h"
#include "master/core/views/status_view.h"
#include "order/mix_state.h"

namespace riomaster {
namespace {

constexpr size_t kMaxPhaseBytes = 64;
constexpr size_t kMaxModelNameBytes = 4096;  // Often a path.

Status CheckState(std::string_view text) {
  return Trim(text).starts_with(kMixStatePrefix) ? DecodeMixState(text).status()
                                                 : DecodeLoaderState(text).status();
}

}  // namespace

StatusOr<EmptyReply> JobBoard::SetPhase(const SetPhaseRequest& request) {
  if (request.phase.empty() || request.phase.size() > kMaxPhaseBytes) {
    return kBadRequest(fmt::format("field \"phase\" must have 1 to {} bytes", kMaxPhaseBytes));
  }
  JobState job = state_.job();
  job.phase = request.phase;
  journal_.UpdateJob(std::move(job));
  return EmptyReply();
}

StatusOr<RequestSaveModelReply> JobBoard::RequestSaveModel(const RequestSaveModelRequest& request) {
  RIO_RETURN_IF_ERROR(CheckPresent("trainer", request.trainer));
  JobState job = state_.job();
  if (job.saver != request.trainer && job.saver_until_ms > journal_.ClockMs())
    return RequestSaveModelReply{false};
  job.saver = request.trainer;
  job.saver_until_ms = journal_.ClockMs() + request.block_ms;
  journal_.UpdateJob(std::move(job));
  return RequestSaveModelReply{true};
}

StatusOr<ReportModelReply> JobBoard::ReportModel(const ReportModelRequest& request) {
  if (request.name.empty() || request.name.size() > kMaxModelNameBytes) {
    return kBadRequest(fmt::format("field \"name\" must have 1 to {} bytes", kMaxModelNameBytes));
  }
  if (request.checkpoint) RIO_RETURN_IF_ERROR(CheckState(*request.checkpoint));
  const Model rival = state_.best_model().value_or(Model());
  bool best = request.metric.has_value();
  if (best && rival.metric) {
    // A tie keeps the earlier model, unless this is its report again.
    best = request.metric == rival.metric
               ? request.name == rival.name
               : (request.metric < rival.metric) == request.lower_is_better;
  }
  journal_.Commit(ModelReported{{request.name, request.metric, request.checkpoint}, best});
  JobState job = state_.job();
  ++job.version;
  journal_.UpdateJob(std::move(job));
  return ReportModelReply{best};
}

// Moves the version if something has changed that no request changes directly. It is done only for
// those who ask, so dispatch pays nothing.
void JobBoard::ObserveJob() {
  JobState job = state_.job();
  job.working = IsAnyoneWorking(state_);
  job.stopped = JobStop(state_, journal_.options()).has_value();
  if (job.saver_until_ms <= journal_.ClockMs()) job.saver.clear();
  journal_.UpdateJob(std::move(job));
}

void JobBoard::Watch(PollId id, const GetJobRequest& request) {
  ObserveJob();
  Serve();
  watched_version_ = JobVersion(state_);
  watchers_[id] = journal_.now() + Duration(std::min(request.wait_ms, kMaxWaitMs));
  if (request.wait_ms == 0 || request.version.value_or(watched_version_) != watched_version_)
    Dismiss(id);
}

void JobBoard::Serve() {
  if (watchers_.empty() || watched_version_ == JobVersion(state_)) return;
  ObserveJob();
  DismissAll();
}

void JobBoard::Tick() {
  if (watchers_.empty()) return;
  ObserveJob();
  Serve();
  std::vector<PollId> due;
  for (const auto& [id, deadline] : watchers_) {
    if (deadline <= journal_.now()) due.push_back(id);
  }
  AnswerWatchers(std::move(due));
}

void JobBoard::Dismiss(PollId id) {
  if (watchers_.contains(id)) AnswerWatchers({id});
}

void JobBoard::DismissAll() {
  std::vector<PollId> ids;
  ids.reserve(watchers_.size());
  for (const auto& [id, deadline] : watchers_) ids.push_back(id);
  AnswerWatchers(std::move(ids));
}

void JobBoard::AnswerWatchers(std::vector<PollId> ids) {
  if (ids.empty()) return;
  GetJobReply reply = JobSummary(state_, journal_.options(), journal_.ClockMs());
  reply.latest_model = state_.latest_model();
  reply.best_model = state_.best_model();
  for (const PollId id : ids) watchers_.erase(id);
  journal_.Send(JobAnswer{std::move(ids), std::move(reply)});
}

}  // namespace riomaster
