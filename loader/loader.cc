#include "riomaster/loader.h"

#include "loader/plan_reader.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kReportInterval = 250ms;
constexpr int kReportsPerCheck = 4;

// Each lane holds one chunk in memory.
uint64_t LanesFor(const Checkpoint& from) {
  constexpr uint64_t kMixBytes = uint64_t{256} << 20;
  const uint64_t chunk_bytes = 1 + from.dataset.bytes / (1 + from.dataset.chunks);
  return from.order.shuffle ? std::clamp<uint64_t>(kMixBytes / chunk_bytes, 4, 32) : 1;
}

}  // namespace

StatusOr<std::shared_ptr<Loader>> Loader::Create(ClientOptions client, LoaderOptions options) {
  const auto [ranks, batch_size, lanes, drop_last] = options.shape;
  if (options.rank >= ranks || ranks > 1 << 20 || batch_size < 1 || batch_size > 1 << 30 ||
      lanes > 4096) {
    return absl::InvalidArgumentError(
        "dp_rank must be below dp_size, dp_size at most 2^20, batch_size from 1 to 2^30, and "
        "mix_tasks at most 4096");
  }
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Session::Create(std::move(client)));
  return std::shared_ptr<Loader>(new Loader(std::move(session), std::move(options)),
                                 [](const Loader* loader) {
                                   if (!loader->session_->forked()) delete loader;
                                 });
}

Loader::Loader(std::shared_ptr<Session> session, LoaderOptions options)
    : session_(std::move(session)), options_(std::move(options)) {}

Loader::~Loader() { Close(); }

std::vector<std::string> Loader::files() const {
  return reader_ ? reader_->files() : std::vector<std::string>();
}

GetPlanRequest Loader::PlanRequest() const {
  return {.trainer = owner_, .dataset = options_.dataset, .job_id = session_->options().job_id};
}

Status Loader::CheckUsable() {
  RIO_RETURN_IF_ERROR(session_->CheckUsable());
  const std::lock_guard lock(mutex_);
  return failure_;
}

StatusOr<Checkpoint> Loader::Position() {
  if (session_->forked()) return session_->CheckUsable();
  if (!from_) {
    RIO_ASSIGN_OR_RETURN(const GetPlanReply reply,
                         session_->rpc().Call(PlanRequest(), {session_->options().interrupted}));
    RIO_ASSIGN_OR_RETURN(from_, DecodeCheckpoint(reply.checkpoint.value_or("")));
  }
  if (ended_) return Checkpoint{from_->dataset, from_->order, from_->pass + 1};
  return Advance(*from_, position_, damage_);
}

void Loader::MoveTo(Checkpoint checkpoint) {
  reader_.reset();
  ended_ = false;
  const std::lock_guard lock(mutex_);
  from_ = std::move(checkpoint);
  position_ = {};
  damage_.clear();
  ++moves_;
}

Status Loader::Load(std::string_view checkpoint) {
  RIO_RETURN_IF_ERROR(CheckUsable());
  RIO_ASSIGN_OR_RETURN(Checkpoint decoded, DecodeCheckpoint(checkpoint));
  MoveTo(std::move(decoded));
  loaded_ = true;
  return {};
}

Status Loader::Reset() {
  RIO_RETURN_IF_ERROR(CheckUsable());
  if (from_ && !ended_) MoveTo({from_->dataset, from_->order, from_->pass});
  return {};
}

StatusOr<std::string> Loader::Claim() {
  RIO_RETURN_IF_ERROR(CheckUsable());
  RIO_ASSIGN_OR_RETURN(const Checkpoint position, Position());
  const CallOptions call{session_->options().interrupted};
  RIO_RETURN_IF_ERROR(session_->Join(call));
  const Status status =
      session_->rpc()
          .Call(RestoreRequest{options_.dataset, EncodeCheckpoint(position), session_->trainer(),
                               session_->NewRequestId(), /*exclusive=*/true,
                               /*unless_shared=*/!loaded_, session_->options().job_id},
                call)
          .status();
  if (kSharedProgress.Matches(status)) {
    return kSharedProgress(
        Message(status) +
        ", which a new loader would discard. Join them with independent=True, go on from their "
        "checkpoint with load_state_dict, or start over with a Restore");
  }
  RIO_RETURN_IF_ERROR(status);
  claimed_ = true;
  reported_moves_ = moves_;
  Follow(session_->trainer());
  return owner_;
}

void Loader::Follow(std::string owner) {
  RIO_CHECK(!thread_.joinable());
  owner_ = std::move(owner);
  thread_ = std::thread([this] { KeepInTouch(); });
}

Status Loader::Begin() {
  RIO_RETURN_IF_ERROR(CheckUsable());
  RIO_ASSIGN_OR_RETURN(const Checkpoint from, Position());
  MoveTo(from);
  PlanShape shape = options_.shape;
  if (shape.lanes == 0) shape.lanes = LanesFor(from);
  reader_ = PlanReader::Start(session_, PlanRequest(), from, shape, options_.rank);
  return {};
}

StatusOr<Batch> Loader::Next() {
  RIO_RETURN_IF_ERROR(CheckUsable());
  if (!reader_) return absl::FailedPreconditionError("the loader is not in a pass");
  return reader_->Next();
}

Status Loader::Consume(const Batch& batch) {
  RIO_RETURN_IF_ERROR(CheckUsable());
  const std::lock_guard lock(mutex_);
  position_ = batch.after;
  ++moves_;
  return {};
}

void Loader::AddDamage(const std::vector<SkippedRun>& damage) {
  const std::lock_guard lock(mutex_);
  damage_.insert(damage_.end(), damage.begin(), damage.end());
  ++moves_;
}

Status Loader::EndPass() {
  std::unique_lock lock(mutex_);
  if (claimed_) {
    urgent_ = true;
    outage_ = {};
    wake_.notify_all();
    RIO_RETURN_IF_ERROR(Await(wake_, lock, session_->options().interrupted, [this] {
      return reported_moves_ == moves_ || !outage_.ok() || !failure_.ok();
    }));
    RIO_RETURN_IF_ERROR(outage_);
  }
  RIO_RETURN_IF_ERROR(failure_);
  ended_ = true;
  return {};
}

void Loader::KeepInTouch() {
  const CallOptions call{.interrupted = [this] { return closed_.load(); }, .quiet = true};
  std::unique_lock lock(mutex_);
  for (int turn = 1; failure_.ok() && !closed_; ++turn) {
    wake_.wait_for(lock, kReportInterval, [this] { return urgent_ || closed_; });
    urgent_ = false;
    const bool report = claimed_ && reported_moves_ != moves_;
    if (closed_ || (!report && turn % kReportsPerCheck != 0)) continue;
    lock.unlock();
    const Status status = Exchange(report, call);
    lock.lock();
    if (!absl::IsCancelled(status)) (absl::IsUnavailable(status) ? outage_ : failure_) = status;
    wake_.notify_all();
  }
}

// Tells the master the position if `report` says so or the master has forgotten it, and learns
// whether the group may go on.
Status Loader::Exchange(bool report, const CallOptions& call) {
  RIO_ASSIGN_OR_RETURN(const GetPlanReply reply, session_->rpc().Call(PlanRequest(), call));
  RIO_RETURN_IF_ERROR(StopError(reply));
  if (!report && (reply.owned || !claimed_)) return {};
  std::unique_lock lock(mutex_);
  const uint64_t moves = moves_;
  const Checkpoint position = Advance(from_.value_or(Checkpoint()), position_, damage_);
  lock.unlock();
  RIO_RETURN_IF_ERROR(
      session_->rpc()
          .Call(ReportCheckpointRequest{owner_, options_.dataset, EncodeCheckpoint(position),
                                        session_->options().job_id, /*claimed=*/true},
                call)
          .status());
  lock.lock();
  reported_moves_ = moves;
  return {};
}

void Loader::Close() {
  if (session_->forked()) return;
  std::unique_lock lock(mutex_);
  if (closed_.exchange(true)) return;
  lock.unlock();
  wake_.notify_all();
  if (thread_.joinable()) thread_.join();
  reader_.reset();
  // The master's ledger is only a picture of the position, so nothing depends on this.
  if (claimed_ && failure_.ok() && reported_moves_ != moves_)
    Exchange(/*report=*/true, {.hurried = true, .quiet = true}).IgnoreError();
  session_->Close().IgnoreError();
}

}  // namespace riomaster
