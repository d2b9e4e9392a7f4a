// The job's phase and models, and GetJob.

#include <fmt/format.h>

#include <algorithm>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxPhaseBytes = 64;
constexpr size_t kMaxModelNameBytes = 4096;  // Often a path.

}  // namespace

void Core::UpdateJob(JobState job) {
  const JobState& old = state_.job();
  if (job == old) return;
  held_may_go_ |= job.started != old.started || job.restore_needed != old.restore_needed;
  job.version = old.version + 1;
  Commit(JobUpdated{std::move(job), state_.roster().version()});
}

StatusOr<EmptyReply> Core::Handle(const SetPhaseRequest& request, Time /*now*/) {
  if (request.phase.empty() || request.phase.size() > kMaxPhaseBytes) {
    return kBadRequest(fmt::format("field \"phase\" must have 1 to {} bytes", kMaxPhaseBytes));
  }
  JobState job = state_.job();
  job.phase = request.phase;
  UpdateJob(std::move(job));
  ServeWatchers();
  return EmptyReply();
}

StatusOr<RequestSaveModelReply> Core::Handle(const RequestSaveModelRequest& request, Time now) {
  RIO_RETURN_IF_ERROR(CheckPresent("trainer", request.trainer));
  now_ = now;
  JobState job = state_.job();
  if (job.saver != request.trainer && job.saver_until_ms > ClockMs())
    return RequestSaveModelReply{false};
  job.saver = request.trainer;
  job.saver_until_ms = ClockMs() + request.block_ms;
  UpdateJob(std::move(job));
  ServeWatchers();
  return RequestSaveModelReply{true};
}

StatusOr<ReportModelReply> Core::Handle(const ReportModelRequest& request, Time /*now*/) {
  if (request.name.empty() || request.name.size() > kMaxModelNameBytes) {
    return kBadRequest(fmt::format("field \"name\" must have 1 to {} bytes", kMaxModelNameBytes));
  }
  if (request.checkpoint) RIO_RETURN_IF_ERROR(DecodeCheckpoint(*request.checkpoint).status());
  const Model rival = state_.best_model().value_or(Model());
  bool best = request.metric.has_value();
  if (best && rival.metric) {
    // A tie keeps the earlier model, unless this is its report again.
    best = request.metric == rival.metric
               ? request.name == rival.name
               : (request.metric < rival.metric) == request.lower_is_better;
  }
  Commit(ModelReported{{request.name, request.metric, request.checkpoint}, best});
  JobState job = state_.job();
  ++job.version;
  UpdateJob(std::move(job));
  ServeWatchers();
  return ReportModelReply{best};
}

bool Core::IsAnyoneWorking() const {
  return !state_.leases().empty() || std::ranges::any_of(state_.datasets(), [&](const auto& entry) {
    return !entry.second.pass.complete() && state_.FindTrainer(entry.second.meta.owner) != nullptr;
  });
}

// Moves the version if something has changed that no request changes directly. It is done only for
// those who ask, so dispatch pays nothing.
void Core::ObserveJob() {
  JobState job = state_.job();
  job.working = IsAnyoneWorking();
  job.stopped = JobStop().has_value();
  if (job.saver_until_ms <= ClockMs()) job.saver.clear();
  UpdateJob(std::move(job));
}

void Core::GetJob(PollId id, const GetJobRequest& request, Time now) {
  now_ = now;
  ObserveJob();
  ServeWatchers();
  watched_version_ = JobVersion();
  watchers_[id] = now + Duration(std::min(request.wait_ms, kMaxWaitMs));
  if (request.wait_ms == 0 || request.version.value_or(watched_version_) != watched_version_)
    AnswerWatchers({id});
}

void Core::ServeWatchers(bool expire) {
  if (watchers_.empty()) return;
  ObserveJob();
  const bool changed = watched_version_ != JobVersion();
  if (!changed && !expire) return;
  std::vector<PollId> due;
  for (const auto& [id, deadline] : watchers_) {
    if (changed || deadline <= now_) due.push_back(id);
  }
  if (!due.empty()) AnswerWatchers(due);
}

void Core::AnswerWatchers(const std::vector<PollId>& ids) {
  GetJobReply reply = Summary();
  reply.latest_model = state_.latest_model();
  reply.best_model = state_.best_model();
  for (const PollId id : ids) watchers_.erase(id);
  job_answers_.push_back({ids, std::move(reply)});
}

GetJobReply Core::Summary() const {
  const JobState& job = state_.job();
  GetJobReply reply{.version = JobVersion(),
                    .job_id = options_.job_id,
                    .mode = std::string(kModeNames.at(static_cast<size_t>(options_.mode))),
                    .min_nodes = options_.nodes.min,
                    .max_nodes = options_.nodes.max,
                    .nodes = state_.roster().nodes(),
                    .members = state_.roster().members().size(),
                    .membership_version = state_.roster().version(),
                    .rollbacks = job.rollbacks,
                    .working = IsAnyoneWorking(),
                    .phase = job.phase};
  if (IsHeld(nullptr)) reply.waiting = WhyHeld(nullptr);
  if (const std::optional<Stop> stop = JobStop()) reply.stopped = stop->reason;
  if (job.saver_until_ms > ClockMs()) reply.saver = job.saver;
  if (const auto& model = state_.latest_model()) reply.latest_model = {model->name, model->metric};
  if (const auto& model = state_.best_model()) reply.best_model = {model->name, model->metric};
  return reply;
}

}  // namespace riomaster
