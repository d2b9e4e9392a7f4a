// GetTask: choosing what a trainer gets, and long polls.

#include <algorithm>
#include <cmath>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

// A request may ask for more, and gets this much.
constexpr uint64_t kMaxTasksPerReply = 4096;
constexpr uint64_t kMaxSpansPerReply = 16384;  // The task that crosses it is still sent whole.
GetTaskReply InState(std::string_view state) { return {.state = std::string(state)}; }

uint64_t SkippedIn(const DatasetState& dataset, uint64_t pass) {
  if (pass == dataset.pass.number()) return dataset.pass.records().skipped;
  const auto past = std::ranges::find(dataset.standing.past, pass, &PastPass::number);
  return past == dataset.standing.past.end() ? 0 : past->skipped;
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

void Core::GetTask(PollId id, GetTaskRequest request, Time now) {
  const Duration wait(std::min(request.wait_ms, kMaxWaitMs));
  Poll poll{.id = id, .request = std::move(request), .deadline = now + wait};
  if (Status refusal = Admit(poll, now); !refusal.ok()) return Send(std::move(poll), refusal);

  const DatasetState& dataset = *state_.FindDataset(poll.request.dataset);
  // The polls that wait for this pass's end hear of it before anyone can open the next.
  if (dataset.pass.complete()) Review(dataset.name());
  if (auto reply = Resolve(poll, dataset)) {
    Send(std::move(poll), *std::move(reply));
  } else if (dataset.pass.has_todo() && !waiters_.contains(dataset.name())) {
    GetTaskReply granted = Grant(poll, dataset, 1, now);
    Send(std::move(poll), std::move(granted));
  } else {
    Park(std::move(poll), dataset);
  }
  ServePolls(now);
  if (wait == Duration::zero()) DismissPoll(id);
}

// Checks the request, and completes the leases that it reports.
Status Core::Admit(Poll& poll, Time now) {
  GetTaskRequest& request = poll.request;
  RIO_RETURN_IF_ERROR(CheckLength("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckLength("request_id", request.request_id));
  if (request.trainer.empty() && !request.request_id.empty()) {
    return kBadRequest(R"(field "request_id" needs "trainer")");
  }
  if (request.max_tasks == 0) return kBadRequest("field \"max_tasks\" must be at least 1");
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(request.dataset));
  RIO_RETURN_IF_ERROR(CheckNotSuperseded(*dataset, request.trainer));
  RIO_RETURN_IF_ERROR(See(request.trainer, /*heartbeat=*/false, now));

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
  return {};
}

// The poll's reply, unless it is to get tasks or to wait. Opens the next pass if the poll is for
// it.
std::optional<StatusOr<GetTaskReply>> Core::Resolve(const Poll& poll, const DatasetState& dataset) {
  const GetTaskRequest& request = poll.request;
  if (Status superseded = CheckNotSuperseded(dataset, request.trainer); !superseded.ok())
    return superseded;
  if (request.exclusive && dataset.standing.owner.empty()) {
    return kNotOwner(
        fmt::format("nobody owns dataset {}: it takes an exclusive Restore", dataset.name()));
  }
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
  if (wanted > pass.number()) {
    if (pass.has_todo()) return PassNotDone(pass);
    if (!pass.complete()) return std::nullopt;
    Commit(NextPassOpened{dataset.name()});
    if (pass.complete()) return Resolve(poll, dataset);  // The dataset is empty.
  }
  return std::nullopt;
}

std::optional<GetTaskReply> Core::Repeat(const Poll& poll) const {
  if (poll.request.request_id.empty()) return std::nullopt;
  const auto& requests = state_.FindTrainer(poll.request.trainer)->requests;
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
  for (uint64_t spans = 0; reply.tasks.size() < count && spans < kMaxSpansPerReply;) {
    Part part = pass.Next(request.trainer);
    const uint64_t shares = Shares(pass, part, takers);
    part.run.end = part.run.begin + (part.run.size() + shares - 1) / shares;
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
  Location location = dataset.data().Locate(
      run.task, run.begin, run.end, dataset.pass.task_order().TaskKey(run.task), span_per_chunk);
  return {.id = run.task,
          .lease = TokenOf(lease.grant.lease),
          .attempt = 1 + tries.failures + tries.losses,
          .timeout_ms = dataset.standing.owner.empty()
                            ? static_cast<uint64_t>(options_.task_timeout.count())
                            : 0,
          .position = run.begin,
          .skip = location.skip,
          .records = run.size(),
          .spans = std::move(location.spans)};
}

void Core::Park(Poll poll, const DatasetState& dataset) {
  Waiters& waiters = waiters_[dataset.name()];
  (poll.request.pass > dataset.pass.number() ? waiters.early : waiters.takers).insert(poll.id);
  poll_deadlines_.emplace(poll.deadline, poll.id);
  if (!poll.request.trainer.empty()) presence_.at(poll.request.trainer).polls.insert(poll.id);
  polls_.emplace(poll.id, std::move(poll));
}

Core::Poll Core::Unpark(PollId id) {
  Poll poll = std::move(polls_.extract(id).mapped());
  poll_deadlines_.erase({poll.deadline, id});
  if (!poll.request.trainer.empty()) presence_.at(poll.request.trainer).polls.erase(id);
  Waiters& waiters = waiters_.at(poll.request.dataset);
  waiters.takers.erase(id);
  waiters.early.erase(id);
  if (waiters.takers.empty() && waiters.early.empty()) waiters_.erase(poll.request.dataset);
  return poll;
}

void Core::DismissPoll(PollId id) {
  if (polls_.contains(id)) Send(Unpark(id), InState(kStateWait));
}

void Core::DismissPolls() {
  while (!polls_.empty()) DismissPoll(polls_.begin()->first);
}

void Core::Send(Poll poll, StatusOr<GetTaskReply> reply) {
  if (reply.ok()) {
    reply->pass = state_.FindDataset(poll.request.dataset)->pass.number();
    reply->stale = std::move(poll.stale);
    if (!poll.request.trainer.empty()) {
      presence_.at(poll.request.trainer).told_stopped = reply->state == kStateStopped;
    }
  }
  answers_.push_back({poll.id, std::move(reply)});
}

// Called after anything that may have freed records, ended a pass or stopped the job.
void Core::ServePolls(Time now) {
  if (waiters_.empty()) return;
  std::vector<std::string> names;
  for (const auto& [name, waiters] : waiters_) names.push_back(name);
  const bool overrun = Overrun().has_value();
  for (const std::string& name : names) {
    const DatasetState& dataset = *state_.FindDataset(name);
    if (overrun || dataset.pass.complete()) Review(name);
    while (dataset.pass.has_todo() && waiters_.contains(name) &&
           !waiters_.at(name).takers.empty()) {
      ShareOut(dataset, now);
    }
    // Those who wait for the next pass are told of work that nobody took.
    if (dataset.pass.has_todo()) Review(name);
  }
}

// Decides again on each of a dataset's polls.
void Core::Review(const std::string& name) {
  const auto waiters = waiters_.find(name);
  if (waiters == waiters_.end()) return;
  std::vector<PollId> ids(waiters->second.takers.begin(), waiters->second.takers.end());
  ids.insert(ids.end(), waiters->second.early.begin(), waiters->second.early.end());
  std::vector<Poll> polls;
  polls.reserve(ids.size());
  for (const PollId id : ids) polls.push_back(Unpark(id));

  const StatusOr<const DatasetState*> dataset = DatasetNamed(name);
  for (Poll& poll : polls) {
    if (!dataset.ok()) {
      Send(std::move(poll), dataset.status());
    } else if (auto reply = Resolve(poll, **dataset)) {
      Send(std::move(poll), *std::move(reply));
    } else {
      Park(std::move(poll), **dataset);
    }
  }
}

// Serves at least one taker.
void Core::ShareOut(const DatasetState& dataset, Time now) {
  const std::set<PollId>& waiting = waiters_.at(dataset.name()).takers;
  const std::string culprit = dataset.pass.Next("").tries.failed_by;
  std::vector<PollId> takers;
  for (const PollId id : waiting) {
    if (takers.size() == dataset.pass.records().todo) break;
    if (culprit.empty() || polls_.at(id).request.trainer != culprit) takers.push_back(id);
  }
  if (takers.empty()) takers.push_back(*waiting.begin());

  for (size_t i = 0; i < takers.size() && dataset.pass.has_todo(); ++i) {
    Poll poll = Unpark(takers[i]);
    // A retried poll may stand right behind its first copy.
    std::optional<GetTaskReply> reply = Repeat(poll);
    if (!reply) reply = Grant(poll, dataset, takers.size() - i, now);
    Send(std::move(poll), *std::move(reply));
  }
}

}  // namespace riomaster
