#include "master/core/trainers/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "master/core/checks.h"
#include "master/core/rules.h"
#include "master/core/trainers/blame.h"
#include "master/core/trainers/lease_token.h"
#include "protocol/task.h"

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

std::optional<StatusOr<GetTaskReply>> Dispatcher::Resolve(const Poll& poll,
                                                          const DatasetState& dataset) {
  const GetTaskRequest& request = poll.request;
  if (Status superseded = CheckMayLease(dataset, request.trainer); !superseded.ok())
    return superseded;

  if (auto repeated = Repeat(poll)) return *std::move(repeated);

  const Pass& pass = dataset.pass;
  const uint64_t first_open = pass.number() + (pass.complete() ? 1 : 0);
  const uint64_t wanted = request.pass.value_or(first_open);
  const std::optional<Stop> stop = StopOf(state_, options_, dataset);
  if (stop && (stop->failed || wanted >= first_open)) {
    GetTaskReply reply = InState(kStateStopped);
    reply.reason = stop->reason;
    reply.failed = stop->failed;
    if (const uint64_t lost = dataset.LostInAllPasses()) reply.skipped = lost;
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
  if (wanted > pass.number() && !IsHeld(state_, options_, poll.trainer, poll.request.dataset)) {
    if (pass.has_todo()) return PassNotDone(pass);
    if (!pass.complete()) return std::nullopt;
    if (dataset.grows()) {
      journal_.Send(ListingWanted{dataset.name(), dataset.definition.globs, dataset.generation});
      return std::nullopt;
    }
    journal_.Commit(NextPassOpened{dataset.name()});
    if (pass.complete()) return Resolve(poll, dataset);  // The dataset is empty.
  }
  return std::nullopt;
}

std::optional<GetTaskReply> Dispatcher::Repeat(const Poll& poll) const {
  if (poll.request.request_id.empty()) return std::nullopt;
  const auto& requests = poll.trainer->requests;
  const auto earlier = requests.find(poll.request.request_id);
  if (earlier == requests.end()) return std::nullopt;
  GetTaskReply reply = InState(kStateOk);
  for (const LeaseId id : earlier->second) {
    const Lease& lease = *state_.FindLease(id);
    reply.tasks.push_back(Describe(lease, poll.request.span_per_chunk));
    if (const auto hurried = HurriedHeartbeat(state_, options_, lease.dataset->pass))
      reply.heartbeat_ms = hurried->count();
  }
  return reply;
}

std::optional<GetTaskReply> Dispatcher::GrantInTrouble(const Poll& poll,
                                                       const DatasetState& dataset,
                                                       uint64_t takers) {
  if (auto repeated = Repeat(poll)) return repeated;
  auto [ordinary, part] = triage_.Choose(dataset, poll.trainer, poll.request.positions);
  if (ordinary) return Grant(poll, dataset, takers);
  if (!part) return std::nullopt;
  GetTaskReply reply = InState(kStateOk);
  reply.tasks.push_back(Describe(leases_.Grant(dataset, *std::move(part), poll.request),
                                 poll.request.span_per_chunk));
  return reply;
}

GetTaskReply Dispatcher::Grant(const Poll& poll, const DatasetState& dataset, uint64_t takers) {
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
    Part part = NextPart(dataset, poll.trainer);
    uint64_t size = part.run.size();
    if (by_rate) {
      size = std::min(
          size, std::max(share, 1 + dataset.data().RecordsOfTask(part.run.task) / kFinestShare));
    } else {
      size = 1 + (size - 1) / Shares(pass, part, takers);
    }
    part.run.end = part.run.begin + size;
    share -= std::min(share, size);
    const Lease& lease = leases_.Grant(dataset, std::move(part), request);
    spans += reply.tasks.emplace_back(Describe(lease, request.span_per_chunk)).spans.size();
  }
  if (const auto hurried = HurriedHeartbeat(state_, options_, pass))
    reply.heartbeat_ms = hurried->count();
  return reply;
}

Task Dispatcher::Describe(const Lease& lease, bool span_per_chunk) const {
  const DatasetState& dataset = *lease.dataset;
  const auto& [run, tries] = lease.grant.part;
  Task task = TaskOf(dataset.data(), dataset.pass.task_order(), run, span_per_chunk);
  task.lease = TokenOf(lease.grant.lease);
  task.attempt = 1 + tries.failures + tries.losses + tries.blamed;
  if (lease.grant.positions && NeedsCare(lease.grant.part)) task.careful = true;
  task.timeout_ms = dataset.meta.owner.empty() ? options_.task_timeout.count() : 0;
  return task;
}

Part Dispatcher::NextPart(const DatasetState& dataset, const Trainer* trainer) {
  if (trainer == nullptr) return dataset.pass.Next("");
  if (trainer->registration.profile.local_paths.empty()) return dataset.pass.Next(trainer->name);
  if (!localities_.contains(dataset.generation)) {
    std::erase_if(localities_, [&](const auto& known) {
      return std::ranges::none_of(state_.datasets(), [&](const auto& entry) {
        return entry.second.generation == known.first;
      });
    });
  }
  return localities_[dataset.generation].Next(dataset.data(), dataset.pass, *trainer);
}

// How many more records it should take, for all members to end the pass together.
uint64_t Dispatcher::FairShare(const Trainer& trainer, const DatasetState& dataset) const {
  const RecordCounts& records = dataset.pass.records();
  const auto rate = static_cast<double>(trainer.rate);
  const double fraction = rate / std::max(rate, state_.roster().TotalRate());
  auto share = static_cast<uint64_t>(
      std::ceil(fraction * static_cast<double>(records.todo + records.pending)));
  for (const LeaseId id : trainer.leases) {
    const Lease& lease = *state_.FindLease(id);
    if (lease.dataset == &dataset) share -= std::min(share, lease.rest().size());
  }
  return share;
}

}  // namespace riomaster
