#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "riomaster/block.h"
#include "riomaster/options.h"

namespace riomaster {

class Holding;
class Session;

enum class Step {
  kReady,
  // Nothing more comes until what was read is committed. Flush the output, Commit() and go on.
  kCommitNeeded,
  kEnd,
};

// A trainer's share of a pass, read ahead on background threads. For one thread at a time.
//
// Damaged records are reported as skipped, if the master finds the same damage in its own copy. Any
// other fault of a file is tried again for `retry_for`. Then the stream hands everything back and
// ends with a NotFound error. A job that the master stopped as failed ends it with an Aborted
// error. After Cancelled or DeadlineExceeded, it can go on.
class Stream {
 public:
  Stream(std::shared_ptr<Session> session, const StreamOptions& options);
  Stream(Stream&&) noexcept;
  // Calls Close(), and drops its error. If an exception is the cause, it calls Blame() first.
  ~Stream();

  // Moves to the next record, whichever task it is in. If other trainers have no work, the stream
  // hands back some of what it has not begun.
  StatusOr<Step> Next();

  // Or go task by task: NextTask(), NextInTask() until it is false, and one of the three endings,
  // which wait for the master.
  StatusOr<Step> NextTask();
  StatusOr<bool> NextInTask();
  // Fails with kStaleLease if the task has gone to another trainer, so call it before you publish.
  Status CheckTask();
  // That error from here means that the task has ended all the same, and others do its work again.
  Status FinishTask();
  Status FailTask(const std::string& reason);
  Status ReleaseTask();
  // A task from NextTask() stays whole. While this allows it, its tail may go to a trainer that has
  // no work, and NextInTask() then ends sooner. Forbidding it again brings task() up to date.
  void AllowHandBack(bool allowed);

  // Moves to the next record of the task if that needs no wait.
  bool TryNext() { return !careful_ && TakeRecord(); }

  // These four need has_record(). The view lasts until the next move.
  std::string_view record() const { return block_.records[next_ - 1]; }
  // Its file, as the master names it, and its place there: the same on every trainer and attempt.
  const std::string& path() const { return task().spans[span_].path; }
  uint64_t index() const { return block_.IndexInFile(next_ - 1); }
  const std::string& format() const { return task().spans[span_].format; }

  bool has_record() const { return next_ > 0; }
  bool in_task() const { return current_ != nullptr; }
  // Positions of the task that were neither yielded nor lost.
  uint64_t unread() const { return current_ ? std::max<int64_t>(*unbegun_, 0) : 0; }
  // These need in_task().
  const Task& task() const;
  uint64_t pass() const;

  // After kEnd: the master's last reply.
  const GetTaskReply& outcome() const { return outcome_; }

  // Reports every record so far, the current one too, as consumed, and waits for the master.
  Status Commit();

  // For a consumer with a pipeline of its own, which commits less than it has read. Records up to
  // the mark count as consumed from CommitUpTo() on, and the next heartbeat reports them.
  struct Mark {
    uint64_t task;  // How many the stream had begun.
    uint64_t positions;
  };
  Mark mark() const { return {tasks_begun_, current_ ? read_ : ~uint64_t{0}}; }
  Status CommitUpTo(const Mark& mark);

  // If the stream or its client is closed before it moves on or commits, the records that were read
  // and are not consumed have failed. The master then finds the one that is the cause.
  void Blame(const std::string& reason);
  // To go on after that, without counting the current record as consumed.
  Status FailIfBlamed();
  // The loop was left for a reason that is not known. That is a failure if it keeps happening here.
  void Abandon();

  // Hands back what is not consumed.
  Status Close();
  // Gives a function for any thread, after which the current task is the stream's last.
  std::function<Status()> Stopper() const;

 private:
  struct Workers;

  bool TakeRecord() {
    if (next_ == block_.records.size() || stale_->load(std::memory_order_relaxed) ||
        unbegun_->fetch_sub(1) <= 0)
      return false;
    if (auto_commit_) consumed_->store(read_, std::memory_order_release);
    ++next_;
    ++read_;
    return true;
  }
  StatusOr<bool> TakeWithCare();
  Status CheckUsable() const;
  StatusOr<bool> NextBlock();
  Status ReportTail();
  StatusOr<Step> BeginTask();
  void LeaveTask();
  template <class Request>
  Status EndTask(const Request& request);
  Status Abort(const Status& error);

  std::shared_ptr<Session> session_;
  std::shared_ptr<Workers> workers_;
  bool auto_commit_;
  bool beside_others_;
  int exceptions_ = std::uncaught_exceptions();

  std::shared_ptr<Holding> current_;
  // Fields of `current_`, so that TryNext() can be inline.
  std::atomic<uint64_t>* consumed_ = nullptr;
  std::atomic<int64_t>* unbegun_ = nullptr;
  const std::atomic<bool>* stale_ = nullptr;
  bool careful_ = false;
  std::optional<Task> shortened_;
  bool current_read_ = false;  // No more blocks of it will come.
  recordio::Block block_;
  size_t span_ = 0;
  size_t next_ = 0;    // In the block.
  uint64_t read_ = 0;  // Positions of the lease that were yielded or lost.

  uint64_t tasks_begun_ = 0;
  std::map<uint64_t, std::shared_ptr<Holding>> uncommitted_;  // By the count of tasks begun.
  bool starved_ = false;
  bool closed_uncommitted_ = false;
  GetTaskReply outcome_;
  Status failure_;
};

}  // namespace riomaster
