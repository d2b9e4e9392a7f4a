#include "client/task_feed.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

constexpr uint64_t kPollMs = 10000;
constexpr size_t kMaxFinishedPerRequest = 4096;

Status IgnoreStale(const Status& status) { return kStaleLease.Matches(status) ? Status() : status; }

}  // namespace

TaskFeed::TaskFeed(Session& session, StreamOptions options, std::function<void(FeedEvent)> emit)
    : session_(session),
      options_(std::move(options)),
      emit_(std::move(emit)),
      call_{[this] { return stopped_ || session_.closed(); }},
      thread_([this] { Run(); }) {}

TaskFeed::~TaskFeed() { Stop(); }

void TaskFeed::Passed(const std::shared_ptr<Holding>& holding) {
  const std::lock_guard lock(mutex_);
  std::erase(ahead_, holding);
  ++moves_;
  wake_.notify_one();
}

void TaskFeed::Finish(const std::shared_ptr<Holding>& holding) {
  const std::lock_guard lock(mutex_);
  std::erase(ahead_, holding);
  finished_.push_back(holding);
  ++moves_;
  wake_.notify_one();
}

void TaskFeed::Forget(const std::shared_ptr<Holding>& holding) {
  session_.Drop(*holding);
  const std::lock_guard lock(mutex_);
  std::erase(ahead_, holding);
  held_.erase(holding);
  ++moves_;
  wake_.notify_one();
}

bool TaskFeed::WantsTask() const {
  // A task that has failed before may be what kills trainers. Nothing is leased behind it, or that
  // task would share its blame each time.
  return !ended_ && dry_since_ != moves_ && ahead_.size() <= options_.prefetch_tasks &&
         std::ranges::none_of(ahead_,
                              [](const auto& holding) { return holding->task.attempt > 1; });
}

void TaskFeed::Run() {
  Status status = session_.Join(call_);
  while (status.ok() && !stopped_) status = Step();
  if (!status.ok()) emit_(FeedEnd(session_.closed() ? session_.CheckUsable() : status));
}

Status TaskFeed::Step() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopped_ || !finished_.empty() || WantsTask(); });
  if (stopped_) return {};
  RIO_RETURN_IF_ERROR(session_.CheckUsable());
  const bool asks = WantsTask() && finished_.size() <= kMaxFinishedPerRequest;
  const uint64_t moves = moves_;
  const Holdings finished(finished_.begin(), asks ? finished_.end() : finished_.begin() + 1);
  finished_.erase(finished_.begin(), finished_.begin() + std::ssize(finished));
  const bool holds_more = held_.size() > finished.size() || options_.beside_others;
  const bool consumer_waits = ahead_.empty();
  // A member of a collective may already have missed a rollback, which only a reply tells it of.
  const uint64_t wait_ms = rollbacks_ ? kPollMs / 20 : kPollMs;
  GetTaskRequest request{
      .trainer = session_.trainer(),
      .dataset = options_.dataset,
      .pass = options_.pass,
      .max_tasks = ahead_.empty() ? 1 : options_.prefetch_tasks + 1 - ahead_.size(),
      .wait_ms = holds_more ? 0 : wait_ms,
      .span_per_chunk = true,
      .job_id = session_.options().job_id,
      .positions = true};
  lock.unlock();

  if (std::ranges::any_of(
          finished, [](const auto& holding) { return holding->UnreportedTail().has_value(); })) {
    RIO_RETURN_IF_ERROR(session_.Beat(call_));
  }
  for (const auto& holding : finished) {
    LeaseProgress progress = holding->Progress();
    if (asks && progress.skipped.empty()) {
      request.finished.push_back(progress.lease);
    } else {
      RIO_RETURN_IF_ERROR(IgnoreStale(
          session_.rpc()
              .Call(TaskFinishedRequest{progress.lease, std::move(progress.skipped)}, call_)
              .status()));
    }
  }
  StatusOr<GetTaskReply> reply = asks ? Ask(std::move(request)) : GetTaskReply();
  RIO_RETURN_IF_ERROR(reply.status());

  if (rollbacks_ && reply->rollbacks > rollbacks_) {
    return kMemberLost(
        "a member of the collective was lost: go back to the last saved model, and Restore its "
        "checkpoint");
  }
  if (!reply->tasks.empty()) rollbacks_ = reply->rollbacks;
  if (reply->state == kStateWait && reply->reason &&
      std::exchange(held_for_, reply->reason) != reply->reason) {
    session_.options().warn(*reply->reason);
  }

  lock.lock();
  for (const auto& holding : finished) {
    session_.Drop(*holding);
    held_.erase(holding);
  }
  for (Task& task : reply->tasks) {
    const auto holding = std::make_shared<Holding>(std::move(task), reply->pass);
    session_.Hold(holding);
    held_.insert(holding);
    ahead_.push_back(holding);
    emit_(holding);
  }
  if (reply->heartbeat_ms) session_.BeatWithin(std::chrono::milliseconds(*reply->heartbeat_ms));
  if (reply->state == kStateWait && holds_more) {
    dry_since_ = moves;
    if (consumer_waits) emit_(Starved());
  } else if (reply->state == kStatePassDone || reply->state == kStateStopped) {
    ended_ = true;
    if (reply->skipped > 0) {
      session_.options().warn(fmt::format(
          "{} records of {} were skipped: see which and why on the page of {}, or with ListSkipped",
          *reply->skipped, options_.dataset, WithoutSecrets(session_.options().master)));
    }
    emit_(std::move(reply));
  }
  return {};
}

StatusOr<GetTaskReply> TaskFeed::Ask(GetTaskRequest request) {
  request.request_id = session_.NewRequestId();
  StatusOr<GetTaskReply> reply = session_.rpc().Call(request, call_);
  if (absl::IsCancelled(reply.status())) unanswered_ = std::move(request);
  return reply;
}

void TaskFeed::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

Status TaskFeed::Close(bool keep_taken) {
  const std::lock_guard closing(closing_);
  Stop();
  if (session_.closed()) return {};  // Which has handed back everything.
  const CallOptions call{.hurried = true};
  Holdings rest;
  std::unique_lock lock(mutex_);
  for (const auto& holding : held_) {
    if (!keep_taken || !holding->taken() || std::ranges::count(finished_, holding) > 0)
      rest.push_back(holding);
  }
  for (const auto& holding : rest) held_.erase(holding);
  lock.unlock();
  for (const auto& holding : rest) session_.Drop(*holding);
  if (auto request = std::exchange(unanswered_, std::nullopt)) {
    // The master may have granted it. Asking again is how to learn the leases.
    request->wait_ms = 0;
    const StatusOr<GetTaskReply> reply = session_.rpc().Call(*request, call);
    if (absl::IsUnavailable(reply.status()) && !rest.empty()) return reply.status();
    for (const Task& task : reply.value_or(GetTaskReply()).tasks)
      rest.push_back(std::make_shared<Holding>(task, 0));
  }
  // Successes first, so that the master knows the trainer to be sound when it hears of a failure.
  std::ranges::stable_partition(rest, [](const auto& holding) { return !holding->Failure(); });
  for (const auto& holding : rest) {
    RIO_RETURN_IF_ERROR(session_.HandBack(*holding, call));
    holding->stale = true;  // Which stops the reading ahead.
  }
  return {};
}

}  // namespace riomaster
