#include "master/core/trainers/poll_queue.h"

#include "master/core/checks.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

// This is how those who stand by learn that the pass or the job has ended.
constexpr Duration kHeldRetryInterval{250};
// Triage looks at every poll, so it is not done after each request.
constexpr Duration kTriageInterval{50};

}  // namespace

void PollQueue::Add(Poll&& poll, const DatasetState& dataset) {
  // The polls that wait for this pass's end hear of it before anyone can open the next.
  if (dataset.pass.complete()) RetryPolls(dataset.name());
  if (auto reply = dispatcher_.Resolve(poll, dataset)) {
    Send(std::move(poll), *std::move(reply));
  } else if (Triage::IsNeeded(dataset)) {
    const bool may_take = poll.request.pass <= dataset.pass.number() &&
                          !IsHeld(state_, options_, poll.trainer, poll.request.dataset);
    auto granted = may_take ? dispatcher_.GrantInTrouble(poll, dataset, 1) : std::nullopt;
    granted ? Send(std::move(poll), *std::move(granted)) : Park(std::move(poll), dataset);
  } else if (dataset.pass.has_todo() && !waiters_.contains(dataset.name()) && !HeldMayGo() &&
             !IsHeld(state_, options_, poll.trainer, poll.request.dataset)) {
    GetTaskReply granted = dispatcher_.Grant(poll, dataset, 1);
    Send(std::move(poll), std::move(granted));
  } else {
    Park(std::move(poll), dataset);
  }
}

bool PollQueue::HeldMayGo() const {
  return retry_held_ || job_was_held_ != IsJobHeld(state_, options_);
}

void PollQueue::Serve() {
  const Time now = journal_.now();
  if (HeldMayGo() || now - held_retried_ > kHeldRetryInterval) {
    retry_held_ = false;
    held_retried_ = now;
    job_was_held_ = IsJobHeld(state_, options_);
    RetryPolls(std::vector(held_.begin(), held_.end()));
  }
  if (!waiters_.empty()) {
    std::vector<std::string> names;
    names.reserve(waiters_.size());
    for (const auto& [name, waiters] : waiters_) names.push_back(name);
    const bool overrun = Overrun(state_, options_).has_value();
    for (const std::string& name : names) ServeWaiters(name, overrun);
  }
  while (!deadlines_.empty() && deadlines_.begin()->first <= now)
    Dismiss(deadlines_.begin()->second);
}

void PollQueue::ServeWaiters(const std::string& name, bool overrun) {
  const DatasetState* dataset = state_.FindDataset(name);
  if (dataset == nullptr) return RetryPolls(name);
  if (overrun || dataset->pass.complete() || dataset->generation != waiters_.at(name).generation)
    RetryPolls(name);
  if (Triage::IsNeeded(*dataset)) return ServeInTrouble(*dataset);
  while (dataset->pass.has_todo() && waiters_.contains(name) && !waiters_.at(name).takers.empty()) {
    ShareOut(*dataset);
  }
  // Those who wait for the next pass are told of work that nobody took.
  if (dataset->pass.has_todo()) RetryPolls(name);
}

// Decides again on each of a dataset's polls.
void PollQueue::RetryPolls(const std::string& name) {
  const auto waiters = waiters_.find(name);
  if (waiters == waiters_.end()) return;
  std::vector<PollId> ids(waiters->second.takers.begin(), waiters->second.takers.end());
  ids.insert(ids.end(), waiters->second.early.begin(), waiters->second.early.end());
  RetryPolls(ids);
}

void PollQueue::RetryPolls(const std::vector<PollId>& ids) {
  std::vector<Poll> polls;
  polls.reserve(ids.size());
  for (const PollId id : ids) polls.push_back(Unpark(id));

  for (Poll& poll : polls) {
    const StatusOr<const DatasetState*> dataset = DatasetNamed(state_, poll.request.dataset);
    if (!dataset.ok()) {
      Send(std::move(poll), dataset.status());
    } else if (auto reply = dispatcher_.Resolve(poll, **dataset)) {
      Send(std::move(poll), *std::move(reply));
    } else {
      Park(std::move(poll), **dataset);
    }
  }
}

void PollQueue::ServeInTrouble(const DatasetState& dataset) {
  auto& [time, todo] = triaged_[dataset.name()];
  if (todo == dataset.pass.records().todo && journal_.now() - time < kTriageInterval) return;
  if (const auto waiters = waiters_.find(dataset.name()); waiters != waiters_.end()) {
    const std::vector ids(waiters->second.takers.begin(), waiters->second.takers.end());
    for (size_t i = 0; i < ids.size() && dataset.pass.has_todo(); ++i) {
      const Poll& poll = polls_.at(ids[i]);
      if (IsHeld(state_, options_, poll.trainer, dataset.name())) continue;
      if (auto reply = dispatcher_.GrantInTrouble(poll, dataset, ids.size() - i))
        Send(Unpark(ids[i]), *std::move(reply));
    }
    if (dataset.pass.has_todo()) RetryPolls(dataset.name());
  }
  time = journal_.now();
  todo = dataset.pass.records().todo;
}

// Serves at least one taker.
void PollQueue::ShareOut(const DatasetState& dataset) {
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
    if (IsHeld(state_, options_, poll.trainer,
               poll.request.dataset)) {  // It has lost its seat since it was parked.
      Park(std::move(poll), dataset);
      continue;
    }
    // A retried poll may stand right behind its first copy.
    std::optional<GetTaskReply> reply = dispatcher_.Repeat(poll);
    if (!reply) reply = dispatcher_.Grant(poll, dataset, takers.size() - i);
    Send(std::move(poll), *std::move(reply));
  }
}

void PollQueue::Park(Poll poll, const DatasetState& dataset) {
  if (IsHeld(state_, options_, poll.trainer, poll.request.dataset)) {
    held_.insert(poll.id);
  } else {
    Waiters& waiters =
        waiters_.try_emplace(dataset.name(), Waiters{dataset.generation}).first->second;
    (poll.request.pass > dataset.pass.number() ? waiters.early : waiters.takers).insert(poll.id);
  }
  deadlines_.emplace(poll.deadline, poll.id);
  if (poll.trainer != nullptr) by_trainer_[poll.trainer].insert(poll.id);
  polls_.emplace(poll.id, std::move(poll));
}

Poll PollQueue::Unpark(PollId id) {
  Poll poll = std::move(polls_.extract(id).mapped());
  deadlines_.erase({poll.deadline, id});
  if (poll.trainer != nullptr) {
    const auto own = by_trainer_.find(poll.trainer);
    own->second.erase(id);
    if (own->second.empty()) by_trainer_.erase(own);
  }
  if (held_.erase(id) > 0) return poll;
  Waiters& waiters = waiters_.at(poll.request.dataset);
  waiters.takers.erase(id);
  waiters.early.erase(id);
  if (waiters.takers.empty() && waiters.early.empty()) waiters_.erase(poll.request.dataset);
  return poll;
}

void PollQueue::Dismiss(PollId id) {
  if (!polls_.contains(id)) return;
  Poll poll = Unpark(id);
  GetTaskReply reply = InState(kStateWait);
  if (IsHeld(state_, options_, poll.trainer, poll.request.dataset))
    reply.reason = WhyHeld(state_, options_, poll.trainer);
  const StatusOr<const DatasetState*> dataset = DatasetNamed(state_, poll.request.dataset);
  if (dataset.ok() && (*dataset)->streak.is_outage()) reply.reason = DescribeOutage(**dataset);
  Send(std::move(poll), dataset.ok() ? StatusOr<GetTaskReply>(std::move(reply)) : dataset.status());
}

void PollQueue::DismissAllOf(const Trainer& trainer) {
  while (HasPolls(trainer)) Dismiss(*by_trainer_.at(&trainer).begin());
}

void PollQueue::DismissAll() {
  while (!polls_.empty()) Dismiss(polls_.begin()->first);
}

void PollQueue::Send(Poll&& poll, StatusOr<GetTaskReply>&& reply) {
  if (reply.ok()) {
    reply->pass = state_.FindDataset(poll.request.dataset)->pass.number();
    reply->stale = std::move(poll.stale);
    if (options_.mode == Mode::kCollective && state_.MovesModel(poll.request.dataset))
      reply->rollbacks = state_.job().rollbacks;
    if (poll.trainer != nullptr && reply->state == kStateStopped) {
      told_stopped_.insert(poll.trainer);
    } else if (!told_stopped_.empty()) {
      told_stopped_.erase(poll.trainer);
    }
  }
  journal_.Send(Answer{poll.id, std::move(reply)});
}

}  // namespace riomaster
