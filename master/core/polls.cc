// Long polls: parking them, and serving them when things change.

#include <fmt/format.h>

#include <algorithm>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {

void Core::Park(Poll poll, const DatasetState& dataset) {
  if (IsHeld(poll.trainer)) {
    held_.insert(poll.id);
  } else {
    Waiters& waiters = waiters_[dataset.name()];
    (poll.request.pass > dataset.pass.number() ? waiters.early : waiters.takers).insert(poll.id);
  }
  poll_deadlines_.emplace(poll.deadline, poll.id);
  if (poll.trainer != nullptr) poll.trainer->presence.polls.insert(poll.id);
  polls_.emplace(poll.id, std::move(poll));
}

Core::Poll Core::Unpark(PollId id) {
  Poll poll = std::move(polls_.extract(id).mapped());
  poll_deadlines_.erase({poll.deadline, id});
  if (poll.trainer != nullptr) poll.trainer->presence.polls.erase(id);
  if (held_.erase(id) > 0) return poll;
  Waiters& waiters = waiters_.at(poll.request.dataset);
  waiters.takers.erase(id);
  waiters.early.erase(id);
  if (waiters.takers.empty() && waiters.early.empty()) waiters_.erase(poll.request.dataset);
  return poll;
}

void Core::DismissPoll(PollId id) {
  if (watchers_.contains(id)) return AnswerWatchers({id});
  if (!polls_.contains(id)) return;
  Poll poll = Unpark(id);
  GetTaskReply reply = InState(kStateWait);
  if (IsHeld(poll.trainer)) reply.reason = WhyHeld(poll.trainer);
  const Status exists = DatasetNamed(poll.request.dataset).status();
  Send(std::move(poll), exists.ok() ? StatusOr<GetTaskReply>(std::move(reply)) : exists);
}

void Core::DismissPolls() {
  while (!polls_.empty()) DismissPoll(polls_.begin()->first);
  while (!watchers_.empty()) DismissPoll(watchers_.begin()->first);
}

void Core::Send(Poll&& poll, StatusOr<GetTaskReply>&& reply) {
  if (reply.ok()) {
    reply->pass = state_.FindDataset(poll.request.dataset)->pass.number();
    reply->stale = std::move(poll.stale);
    if (options_.mode == Mode::kCollective) reply->rollbacks = state_.job().rollbacks;
    if (poll.trainer != nullptr)
      poll.trainer->presence.told_stopped = reply->state == kStateStopped;
  }
  answers_.push_back({poll.id, std::move(reply)});
}

// Called after anything that may have freed records, ended a pass or stopped the job.
void Core::ServePolls(Time now) {
  if (std::exchange(held_may_go_, false)) {
    held_reviewed_ = now;
    Review(std::vector(held_.begin(), held_.end()));
  }
  if (waiters_.empty()) return;
  std::vector<std::string> names;
  names.reserve(waiters_.size());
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
  Review(ids);
}

void Core::Review(const std::vector<PollId>& ids) {
  std::vector<Poll> polls;
  polls.reserve(ids.size());
  for (const PollId id : ids) polls.push_back(Unpark(id));

  for (Poll& poll : polls) {
    const StatusOr<const DatasetState*> dataset = DatasetNamed(poll.request.dataset);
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
    if (IsHeld(poll.trainer)) {  // It has lost its seat since it was parked.
      Park(std::move(poll), dataset);
      continue;
    }
    // A retried poll may stand right behind its first copy.
    std::optional<GetTaskReply> reply = Repeat(poll);
    if (!reply) reply = Grant(poll, dataset, takers.size() - i, now);
    Send(std::move(poll), *std::move(reply));
  }
}

}  // namespace riomaster
