#include "riomaster/stream.h"

#include <fmt/format.h>

#include "base/reading_thread.h"
#include "base/text.h"
#include "client/prefetcher.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// So many reports of damage are sent at once, which keeps every request small.
constexpr uint64_t kSkipsPerReport = 128;

Status NoLongerOurs(const Task& task) {
  return kStaleLease(
      fmt::format("task {} at position {} is no longer this trainer's, so others write its output",
                  task.id, task.position));
}

}  // namespace

struct Stream::Workers {
  Workers(const std::shared_ptr<Session>& session, const StreamOptions& options)
      : prefetcher(std::make_shared<Prefetcher>(session, options)),
        reading([reader = prefetcher] { reader->Run(); }),
        feed(*session, options, [this](FeedEvent event) { prefetcher->Push(std::move(event)); }) {}
  ~Workers() { prefetcher->Stop(); }

  std::shared_ptr<Prefetcher> prefetcher;
  ReadingThread reading;
  TaskFeed feed;
  uint64_t skips = 0;
};

Stream::Stream(std::shared_ptr<Session> session, const StreamOptions& options)
    : session_(std::move(session)),
      workers_(std::make_shared<Workers>(session_, options)),
      auto_commit_(options.auto_commit),
      beside_others_(options.beside_others) {}

Stream::Stream(Stream&&) noexcept = default;

Stream::~Stream() {
  if (workers_ && session_->forked()) {
    // Its threads stayed with the parent, so it must never be destroyed.
    std::ignore = std::make_unique<std::shared_ptr<Workers>>(std::move(workers_)).release();
    return;
  }
  std::uncaught_exceptions() > exceptions_ ? Blame("an exception") : Abandon();
  Close().IgnoreError();
}

const Task& Stream::task() const { return shortened_ ? *shortened_ : current_->task; }
uint64_t Stream::pass() const { return current_->pass; }

Status Stream::CheckUsable() const {
  RIO_RETURN_IF_ERROR(failure_);
  RIO_RETURN_IF_ERROR(session_->CheckUsable());
  return workers_ ? Status() : absl::FailedPreconditionError("the stream is closed");
}

StatusOr<Step> Stream::Next() {
  if (TryNext()) return Step::kReady;
  while (true) {
    if (current_) {
      RIO_ASSIGN_OR_RETURN(const bool more, NextBlock());
      if (more) return Step::kReady;
      if (current_->stale) {
        workers_->feed.Forget(current_);
      } else if (auto_commit_) {
        workers_->feed.Finish(current_);
      } else {
        workers_->feed.Passed(current_);
        uncommitted_.emplace(tasks_begun_, current_);
      }
      LeaveTask();
    }
    RIO_ASSIGN_OR_RETURN(const Step step, BeginTask());
    if (step != Step::kReady) return step;
  }
}

StatusOr<Step> Stream::NextTask() {
  while (true) {
    RIO_ASSIGN_OR_RETURN(const Step step, BeginTask());
    if (step != Step::kReady) return step;
    AllowHandBack(false);
    if (task().records > 0) return step;
    workers_->feed.Finish(current_);
    LeaveTask();
  }
}

void Stream::AllowHandBack(bool allowed) {
  if (!current_) return;
  current_->AllowGivingUp(allowed);
  if (allowed || current_->records() == task().records) return;
  if (!shortened_) shortened_ = current_->task;
  shortened_->records = current_->records();
}

// At the end of a lease that was shortened. If it turns out to be stale, another trainer may have
// written a longer output under the same name.
Status Stream::ReportTail() {
  return current_->UnreportedTail() ? session_->Beat({session_->options().interrupted}) : Status();
}

StatusOr<Step> Stream::BeginTask() {
  if (!outcome_.state.empty()) return Step::kEnd;
  RIO_RETURN_IF_ERROR(CheckUsable());
  if (current_)
    return absl::FailedPreconditionError(
        "the current task is neither finished, failed nor released");
  while (!starved_) {
    RIO_ASSIGN_OR_RETURN(Prefetched item, workers_->prefetcher->Pop(block_));
    auto* event = std::get_if<FeedEvent>(&item);
    if (event == nullptr) continue;  // What is left of a task that ended early.
    if (auto* holding = std::get_if<std::shared_ptr<Holding>>(event)) {
      if ((*holding)->stale) {
        workers_->feed.Forget(*holding);
        continue;
      }
      current_ = std::move(*holding);
      consumed_ = &current_->consumed;
      unbegun_ = &current_->unbegun;
      stale_ = &current_->stale;
      careful_ = current_->task.careful.has_value();
      current_->Announce(0);
      ++tasks_begun_;
      return Step::kReady;
    }
    if (const auto* end = std::get_if<FeedEnd>(event)) {
      if (!end->ok()) return Abort(end->status());
      if ((*end)->failed.value_or(false)) {
        return Abort(
            absl::AbortedError("the master stopped the job: " + (*end)->reason.value_or("")));
      }
      outcome_ = **end;
      return Step::kEnd;
    }
    starved_ = !uncommitted_.empty() || beside_others_;
  }
  return Step::kCommitNeeded;
}

StatusOr<bool> Stream::NextInTask() {
  if (TryNext()) return true;
  if (!current_) return false;
  return NextBlock();
}

// On a careful lease the master first hears of the record, and so knows it if the process dies.
StatusOr<bool> Stream::TakeWithCare() {
  if (careful_ && next_ < block_.records.size() && unread() > 0) {
    current_->Announce(read_ + 1);
    RIO_RETURN_IF_ERROR(session_->Beat({session_->options().interrupted}));
  }
  return TakeRecord();
}

// Moves to the next record of the task, if need be in the next block that has any.
StatusOr<bool> Stream::NextBlock() {
  RIO_RETURN_IF_ERROR(CheckUsable());
  while (true) {
    if (auto_commit_) current_->consumed = read_;
    RIO_ASSIGN_OR_RETURN(const bool taken, TakeWithCare());
    if (taken) return true;
    if (current_->stale && unread() > 0) {
      session_->options().warn(fmt::format(
          "task {} has timed out or was taken back, so its rest is left to others", task().id));
    }
    if (current_read_ || current_->stale) return false;
    if (unread() == 0) {
      RIO_RETURN_IF_ERROR(ReportTail());
      return false;
    }
    next_ = 0;
    RIO_ASSIGN_OR_RETURN(Prefetched item, workers_->prefetcher->Pop(block_));
    if (const auto* end = std::get_if<TaskEnd>(&item)) {
      RIO_RETURN_IF_ERROR(CheckUsable());
      // The fault is this machine's, so the tasks go back at no cost.
      if (!end->status.ok() && !absl::IsCancelled(end->status)) return Abort(end->status);
      current_read_ = true;
      continue;
    }
    auto& [block, span] = std::get<SpanBlock>(item);
    block_ = std::move(block);
    span_ = span;
    if (!block_.records.empty()) continue;
    const uint64_t lost = current_->Begin(block_.lost);
    if (lost == 0) continue;
    std::string reason = Message(block_.damage);
    reason.resize(Shorten(reason, kMaxReasonBytes).size());
    session_->options().warn(fmt::format("skipping {} records: {}", lost, reason));
    if (session_->options().meter) session_->options().meter->AddDamage(lost);
    current_->AddSkip({task().position + read_, lost, reason});
    read_ += lost;
    if (++workers_->skips % kSkipsPerReport == 0)
      RIO_RETURN_IF_ERROR(session_->Beat({session_->options().interrupted}));
  }
}

void Stream::LeaveTask() {
  current_.reset();
  shortened_.reset();
  current_read_ = false;
  block_.Clear();
  next_ = 0;
  read_ = 0;
}

template <class Request>
Status Stream::EndTask(const Request& request) {
  Status status = session_->rpc().Call(request, {session_->options().interrupted}).status();
  if (!status.ok() && !kStaleLease.Matches(status)) return status;
  current_->stale = true;  // Which stops the reading ahead.
  workers_->feed.Forget(current_);
  LeaveTask();
  return {};
}

Status Stream::CheckTask() {
  if (!current_) return {};
  RIO_RETURN_IF_ERROR(CheckUsable());
  if (!current_->stale)
    RIO_RETURN_IF_ERROR(session_->BeatUnlessFresh({session_->options().interrupted}));
  return current_->stale ? NoLongerOurs(task()) : Status();
}

Status Stream::FinishTask() {
  if (!current_) return {};
  AllowHandBack(false);
  // Afterwards it may be stale because its last report has ended the pass.
  Status status = CheckTask();
  if (!status.ok() && !kStaleLease.Matches(status)) return status;
  // As progress, so that the deadline of the task that is leased ahead starts afresh.
  current_->consumed = task().records;
  RIO_RETURN_IF_ERROR(session_->Beat({session_->options().interrupted}));
  current_->stale = true;  // Which stops the reading ahead.
  workers_->feed.Finish(current_);
  LeaveTask();
  return status;
}

Status Stream::FailTask(const std::string& reason) {
  if (!current_) return {};
  RIO_RETURN_IF_ERROR(CheckUsable());
  const auto [lease, consumed, skipped, reached] = current_->Progress();
  return EndTask(TaskFailedRequest{lease, std::string(Shorten(reason, kMaxReasonBytes)), consumed,
                                   skipped, reached});
}

Status Stream::ReleaseTask() {
  if (!current_) return {};
  RIO_RETURN_IF_ERROR(CheckUsable());
  const auto [lease, consumed, skipped, reached] = current_->Progress();
  return EndTask(ReleaseTaskRequest{lease, consumed, skipped, reached});
}

Status Stream::Commit() {
  if (std::exchange(closed_uncommitted_, false) && failure_.ok()) {
    return absl::FailedPreconditionError(
        "it is too late to commit: closing has handed the records back");
  }
  if (!current_ && uncommitted_.empty()) return failure_;
  RIO_RETURN_IF_ERROR(CheckUsable());
  if (current_) current_->consumed = read_;
  for (const auto& [number, holding] : uncommitted_) holding->consumed = holding->records();
  RIO_RETURN_IF_ERROR(session_->Beat({session_->options().interrupted}));
  return CommitUpTo(mark());
}

Status Stream::CommitUpTo(const Mark& mark) {
  RIO_RETURN_IF_ERROR(CheckUsable());
  const auto advance = [&](uint64_t number, Holding& holding) {
    const uint64_t positions = number < mark.task    ? holding.records()
                               : number == mark.task ? mark.positions
                                                     : 0;
    holding.consumed = std::clamp(positions, holding.consumed.load(), holding.records());
    return holding.consumed == holding.records();
  };
  if (current_) advance(tasks_begun_, *current_);
  while (!uncommitted_.empty() &&
         advance(uncommitted_.begin()->first, *uncommitted_.begin()->second)) {
    workers_->feed.Finish(uncommitted_.extract(uncommitted_.begin()).mapped());
    starved_ = false;  // The feed asks again.
  }
  return {};
}

void Stream::Blame(const std::string& reason) {
  const std::string text(Shorten(reason, kMaxReasonBytes));
  if (current_) current_->Blame(text);
  for (const auto& [number, holding] : uncommitted_) holding->Blame(text);
}

Status Stream::FailIfBlamed() {
  const auto failure = current_ && auto_commit_ ? current_->Failure() : std::nullopt;
  return failure ? FailTask(*failure) : Status();
}

void Stream::Abandon() {
  if (current_ && careful_) current_->Blame("the trainer left its loop at this record");
}

std::function<Status()> Stream::Stopper() const {
  return [weak = std::weak_ptr(workers_)] {
    const std::shared_ptr<Workers> workers = weak.lock();
    return workers ? workers->feed.Close(/*keep_taken=*/true) : Status();
  };
}

Status Stream::Abort(const Status& error) {
  Close().IgnoreError();
  return failure_ = error;
}

Status Stream::Close() {
  if (!workers_) return {};
  if (session_->forked()) return session_->CheckUsable();
  closed_uncommitted_ =
      !auto_commit_ && (!uncommitted_.empty() || (current_ && current_->consumed < read_));
  uncommitted_.clear();
  Status status = workers_->feed.Close();
  workers_.reset();
  LeaveTask();
  return status;
}

}  // namespace riomaster
