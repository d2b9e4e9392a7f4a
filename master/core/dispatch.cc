// GetTask: choosing what a trainer gets.

#include <algorithm>
#include <cmath>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

// A trainer's share of a pass's last tasks is never finer than this, to bound the round trips.
constexpr uint64_t kFinestShare = 64;

uint64_t SkippedIn(const DatasetState& dataset, uint64_t pass) {
  if (pass == dataset.pass.number()) return dataset.pass.records().skipped;
  const auto past = std::ranges::find(dataset.meta.past, pass, &PastPass::number);
  return past == dataset.meta.past.end() ? 0 : past->skipped;
}

Status PassNotDone(const Pass& pass) {
  return kPassNotDone(fmt::format("pass {} has {} records that nobody holds: ask for those first",
                                  pass.number(), pass.records().todo));
}

// Into how many shares to cut `part`, so that all the takers get about as much.
uint64_t Shares(const Pass& pass, const Part& part, uint64_t takers) {
  if (pass.todo_parts() >= takers) return 1;
  const double fraction =
      static_cast<double>(part.run.size()) / static_cast<double>(pass.records().todo);
  return std::clamp<uint64_t>(std::llround(fraction * static_cast<double>(takers)), 1,
                              takers - pass.todo_parts() + 1);
}

}  // namespace

void Core::GetTask(PollId id, GetTaskRequest&& request, Time now) {
  const Duration wait(std::min(request.wait_ms, kMaxWaitMs));
  Poll poll{.id = id, .request = std::move(request), .deadline = now + wait};
  const StatusOr<const DatasetState*> admitted = Admit(poll, now);
  if (!admitted.ok()) return Send(std::move(poll), admitted.status());
  const DatasetState& dataset = **admitted;
  // The polls that wait for this pass's end hear of it before anyone can open the next.
  if (dataset.pass.complete()) Review(dataset.name());
  if (auto reply = Resolve(poll, dataset)) {
    Send(std::move(poll), *std::move(reply));
  } else if (dataset.pass.has_todo() && !waiters_.contains(dataset.name()) && !held_may_go_ &&
             !IsHeld(poll.trainer)) {
    GetTaskReply granted = Grant(poll, dataset, 1, now);
    Send(std::move(poll), std::move(granted));
  } else {
    Park(std::move(poll), dataset);
  }
  ServePolls(now);
  if (wait == Duration::zero()) DismissPoll(id);
}

// Checks the request, and completes the leases that it reports.
StatusOr<const DatasetState*> Core::Admit(Poll& poll, Time now) {
  GetTaskRequest& request = poll.request;
  RIO_RETURN_IF_ERROR(CheckLength("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckLength("request_id", request.request_id));
  if (request.trainer.empty() && !request.request_id.empty()) {
    return kBadRequest(R"(field "request_id" needs "trainer")");
  }
  if (request.max_tasks == 0) return kBadRequest("field \"max_tasks\" must be at least 1");
  RIO_RETURN_IF_ERROR(CheckJob(request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  RIO_RETURN_IF_ERROR(CheckNotSuperseded(*dataset, request.trainer));
  RIO_ASSIGN_OR_RETURN(poll.trainer,
                       See(request.trainer, /*heartbeat=*/false, request.profile, now));

  for (std::string& token : request.finished) {
    if (const Lease* lease = FindLease(state_, token)) {
      Finish(lease->grant.lease);
    } else {
      poll.stale.push_back(std::move(token));
    }
  }
  request.finished.clear();
  // Under --passes a poll follows the master. Otherwise it stays with this pass while it waits,
  // whoever opens the next.
  const bool follows = options_.passes && dataset->name() == kTrainDataset;
  if (!request.pass && !follows) request.pass = dataset->pass.number();
  return dataset;
}

// The poll's reply, unless it is to get tasks or to wait. Opens the next pass if the poll is for
// it.
std::optional<StatusOr<GetTaskReply>> Core::Resolve(const Poll& poll, const DatasetState& dataset) {
  const GetTaskRequest& request = poll.request;
  if (Status superseded = CheckNotSuperseded(dataset, request.trainer); !superseded.ok())
    return superseded;

  if (auto repeated = Repeat(poll)) return *std::move(repeated);

  const Pass& pass = dataset.pass;
  const uint64_t first_open = pass.number() + (pass.complete() ? 1 : 0);
  const uint64_t wanted = request.pass.value_or(first_open);
  const std::optional<Stop> stop = StopOf(dataset);
  if (stop && (stop->failed || wanted >= first_open)) {
    GetTaskReply reply = InState(kStateStopped);
    reply.reason = stop->reason;
    reply.failed = stop->failed;
    return reply;
  }
  if (wanted < first_open) {
    GetTaskReply reply = InState(kStatePassDone);
    reply.skipped = SkippedIn(dataset, wanted);
    return reply;
  }
  if (wanted > pass.number() + 1) {
    return kPassAhead(
        fmt::format("pass {} was asked for, and the master is at pass {}", wanted, pass.number()));
  }
  if (wanted > pass.number() && !IsHeld(poll.trainer)) {
    if (pass.has_todo()) return PassNotDone(pass);
    if (!pass.complete()) return std::nullopt;
    Commit(NextPassOpened{dataset.name()});
    if (pass.complete()) return Resolve(poll, dataset);  // The dataset is empty.
  }
  return std::nullopt;
}

std::optional<GetTaskReply> Core::Repeat(const Poll& poll) const {
  if (poll.request.request_id.empty()) return std::nullopt;
  const auto& requests = poll.trainer->requests;
  const auto earlier = requests.find(poll.request.request_id);
  if (earlier == requests.end()) return std::nullopt;
  GetTaskReply reply = InState(kStateOk);
  for (const LeaseId id : earlier->second) {
    reply.tasks.push_back(Describe(*state_.FindLease(id), poll.request.span_per_chunk));
  }
  return reply;
}

// `takers` counts this poll and those that are served right after it.
GetTaskReply Core::Grant(const Poll& poll, const DatasetState& dataset, uint64_t takers, Time now) {
  const GetTaskRequest& request = poll.request;
  const Pass& pass = dataset.pass;
  const uint64_t count =
      std::min({request.max_tasks, kMaxTasksPerReply, (pass.todo_parts() + takers - 1) / takers});
  GetTaskReply reply = InState(kStateOk);
  reply.tasks.reserve(count);
  const bool by_rate =
      options_.mode == Mode::kHeter && poll.trainer != nullptr && poll.trainer->rate > 0;
  uint64_t share = by_rate ? FairShare(*poll.trainer, dataset) : pass.records().total;
  for (uint64_t spans = 0; reply.tasks.empty() || (reply.tasks.size() < count &&
                                                   spans < kMaxSpansPerReply && share > 0);) {
    Part part = dataset.locality.Next(dataset.data(), pass, poll.trainer);
    uint64_t size = part.run.size();
    if (by_rate) {
      size = std::min(
          size, std::max(share, 1 + dataset.data().RecordsOfTask(part.run.task) / kFinestShare));
    } else {
      size = 1 + (size - 1) / Shares(pass, part, takers);
    }
    part.run.end = part.run.begin + size;
    share -= std::min(share, size);
    const LeaseId id = options_.lease_seed + leases_granted_++;
    Commit(Leased{id, dataset.name(), std::move(part), request.trainer, request.request_id});
    const Lease& lease = *state_.FindLease(id);
    RenewLease(lease, now);
    spans += reply.tasks.emplace_back(Describe(lease, request.span_per_chunk)).spans.size();
  }
  return reply;
}

Task Core::Describe(const Lease& lease, bool span_per_chunk) const {
  const DatasetState& dataset = *lease.dataset;
  const auto& [run, tries] = lease.grant.part;
  Task task = TaskOf(dataset.data(), dataset.pass.task_order(), run, span_per_chunk);
  task.lease = TokenOf(lease.grant.lease);
  task.attempt = 1 + tries.failures + tries.losses;
  task.timeout_ms = dataset.meta.owner.empty() ? options_.task_timeout.count() : 0;
  return task;
}

}  // namespace riomaster
