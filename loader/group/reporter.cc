#include "loader/group/reporter.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTimeBetweenReports{250};
constexpr std::chrono::milliseconds kWaitAtPassEnd{3000};
constexpr uint64_t kChecksPerSecond = 1000;  // At most, by all ranks together.

}  // namespace

Reporter::Reporter(std::shared_ptr<Session> session, uint64_t ranks,
                   const std::vector<Source>& sources, Position& position)
    : session_(std::move(session)), ranks_(ranks), position_(position) {
  for (const Source& source : sources)
    subjects_.push_back({subjects_.size(), source.name, source.length});
}

ReportPositionRequest Reporter::RequestFor(const Subject& subject,
                                           const Position::Report& report) const {
  return {.trainer = session_->trainer(),
          .dataset = subject.dataset,
          .checkpoint = EncodeLoaderState(report.state),
          .rewinds = report.rewinds,
          .job_id = session_->options().job_id,
          .mix = report.mix};
}

// It leaves alone a dataset of files that has the same name.
Status Reporter::Define(Subject& subject, const CallOptions& call) {
  if (!subject.length || subject.defined) return {};
  SetDatasetRequest request{.name = subject.dataset, .length = subject.length};
  Status status = session_->rpc().Call(request, call).status();
  if (kDatasetConflict.Matches(status)) {
    request.name += "-indexed";
    status = session_->rpc().Call(request, call).status();
  }
  RIO_RETURN_IF_ERROR(status);
  subject.defined = true;
  subject.dataset = request.name;
  Meter& meter = *session_->options().meter;
  if (subject.source == 0) meter.Label(subject.dataset, meter.Stats().rank, ranks_);
  return {};
}

Status Reporter::Claim(bool unless_shared) {
  const CallOptions call{session_->options().interrupted};
  RIO_RETURN_IF_ERROR(session_->Join(call));
  for (Subject& subject : subjects_) {
    if (!thread_.joinable()) RIO_RETURN_IF_ERROR(Define(subject, call));
    ReportPositionRequest request = RequestFor(subject, position_.ReportOf(subject.source).value());
    request.claim = true;
    request.unless_shared = unless_shared;
    request.request_id = session_->NewRequestId();
    const Status status = session_->rpc().Call(request, call).status();
    if (kSharedProgress.Matches(status)) {
      return kSharedProgress(
          Message(status) +
          ", which a new loader would discard. Join them with independent=True, go on from their "
          "checkpoint with load_state_dict, or start over with a Restore");
    }
    RIO_RETURN_IF_ERROR(status);
  }
  if (thread_.joinable()) return {};
  claimed_ = true;
  return {};
}

void Reporter::Follow(std::string owner) {
  if (thread_.joinable()) return;
  owner_ = std::move(owner);
  thread_ = std::thread([this] { Run(); });
}

void Reporter::Run() {
  const CallOptions call{
      .interrupted = [this] { return stopped_.load(); }, .hurried = true, .quiet = true};
  const std::chrono::milliseconds check_interval(
      claimed_ ? 1000 : std::max<uint64_t>(1000, ranks_ * 1000 / kChecksPerSecond));
  Clock::time_point checked = Clock::now();
  std::unique_lock lock(mutex_);
  while (failure_.ok()) {
    wake_.wait_for(lock, kTimeBetweenReports,
                   [this] { return stopped_ || rounds_done_ < rounds_wanted_; });
    if (stopped_) return;
    const uint64_t round = rounds_wanted_;
    const bool check = away_ || Clock::now() - checked > check_interval;
    if (check) checked = Clock::now();
    lock.unlock();
    const Status status = Exchange(check, call);
    lock.lock();
    if (absl::IsCancelled(status)) return;
    const bool away = absl::IsUnavailable(status);
    if (away && !away_)
      session_->options().warn(Message(status) +
                               "; the loader goes on as far as its plan reaches, and keeps trying");
    away_ = away;
    if (!away) failure_ = status;
    rounds_done_ = round;
    wake_.notify_all();
  }
}

Status Reporter::Exchange(bool check, const CallOptions& call) {
  // The ranks of a large mix take its sources in turn.
  const size_t count = subjects_.size();
  const size_t checks = claimed_ ? count : std::max<size_t>(1, kChecksPerSecond / ranks_);
  for (size_t i = 0; i < count; ++i) {
    Subject& subject = subjects_[(next_checked_ + i) % count];
    RIO_RETURN_IF_ERROR(Define(subject, call));
    const Status status = Exchange(subject, check && i < checks, call);
    // The master may have lost its state.
    if (!subject.length || !kUnknownDataset.Matches(status)) RIO_RETURN_IF_ERROR(status);
    if (!status.ok()) subject.defined = false;
  }
  if (check && checks < count) next_checked_ += checks;
  return {};
}

Status Reporter::Exchange(Subject& subject, bool check, const CallOptions& call) {
  std::unique_lock lock(mutex_);
  for (; !ends_.empty(); ends_.pop_front()) {
    const ReportPositionRequest end = ends_.front();
    lock.unlock();
    RIO_RETURN_IF_ERROR(session_->rpc().Call(end, call).status());
    lock.lock();
  }
  // Under the lock, so that the next pass is never reported before the end of this one.
  std::optional<Position::Report> now =
      claimed_ && !paused_ ? position_.ReportOf(subject.source) : std::nullopt;
  lock.unlock();

  bool forgotten = false;
  if (check) {
    const GetPlanRequest request{.trainer = owner_,
                                 .dataset = subject.dataset,
                                 .job_id = session_->options().job_id,
                                 .stats = session_->Stats()};
    RIO_ASSIGN_OR_RETURN(const GetPlanReply reply, session_->rpc().Call(request, call));
    if (reply.state == kStateStopped)
      return absl::AbortedError("the master stopped the job: " + reply.reason.value_or(""));
    forgotten = !reply.owned;
  }
  if (claimed_ && forgotten && !now) now = position_.ReportOf(subject.source);
  if (now) {
    const ReportPositionRequest request = RequestFor(subject, *now);
    if (std::string text = ToJson(request); forgotten || text != subject.last_report) {
      RIO_RETURN_IF_ERROR(session_->rpc().Call(request, call).status());
      subject.last_report = std::move(text);
    }
  }
  return ReportDamage(subject, call);
}

Status Reporter::ReportDamage(const Subject& subject, const CallOptions& call) {
  size_t settled = 0;
  do {
    std::map<uint64_t, ReportDamageRequest> by_pass;
    for (const auto& [pass, skipped, files] : position_.UnreportedDamage(subject.source, settled)) {
      if (files.view) continue;  // The master knows no items, and only counts them.
      ReportDamageRequest& request = by_pass[pass];
      if (request.skipped.empty())
        request = {owner_,
                   subject.dataset,
                   pass,
                   {},
                   session_->options().job_id,
                   EncodeCheckpoint({files})};
      request.skipped.push_back({skipped.run.task, skipped.run.begin, skipped.run.size(),
                                 std::string(Shorten(skipped.reason, kMaxReasonBytes))});
    }
    for (const auto& [pass, request] : by_pass) {
      const Status status = session_->rpc().Call(request, call).status();
      if (!status.ok()) return kPassAhead.Matches(status) ? Status() : status;
    }
    position_.DropReportedDamage(subject.source, settled);
  } while (settled > 0);
  return {};
}

Status Reporter::EndPass(bool drop_rest) {
  if (!thread_.joinable()) return {};
  std::unique_lock lock(mutex_);
  if (claimed_)
    ends_.emplace_back(RequestFor(subjects_[0], position_.ReportOf(0).value())).drop_rest =
        drop_rest;
  paused_ = true;
  const uint64_t round = ++rounds_wanted_;
  wake_.notify_all();
  const Clock::time_point give_up = Clock::now() + kWaitAtPassEnd;
  RIO_RETURN_IF_ERROR(Await(wake_, lock, session_->options().interrupted, [&] {
    return rounds_done_ >= round || away_ || !failure_.ok() || Clock::now() > give_up;
  }));
  return failure_;
}

void Reporter::Resume() {
  const std::lock_guard lock(mutex_);
  paused_ = false;
}

Status Reporter::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Reporter::~Reporter() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    wake_.notify_all();
  }
  thread_.join();
  // The master's ledger only shows the position, so nothing depends on this.
  if (!failure_.ok() || away_) return;
  const CallOptions call{.hurried = true, .quiet = true};
  if (!Exchange(/*check=*/false, call).ok() || claimed_) return;
  GetPlanRequest farewell{.dataset = subjects_[0].dataset, .stats = session_->Stats()};
  farewell.stats.value().closed = true;
  session_->rpc().Call(farewell, call).IgnoreError();
}

}  // namespace riomaster
