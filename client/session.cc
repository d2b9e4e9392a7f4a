#include "client/session.h"

#include <fmt/format.h>

#include <boost/asio/ip/host_name.hpp>

#include "base/random.h"
#include "base/text.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// Keeps a heartbeat well under the master's limit on bodies.
constexpr size_t kMaxEntriesPerBeat = 512;
constexpr std::chrono::milliseconds kFreshFor{50};

std::chrono::milliseconds IntervalOf(const HeartbeatReply& reply) {
  return std::chrono::milliseconds(std::max<uint64_t>(reply.heartbeat_ms, 10));
}

}  // namespace

void WarnOnStderr(const std::string& text) {
  fmt::print(stderr, "riomaster: {}\n", Printable(text));
}

StatusOr<std::shared_ptr<Session>> Session::Create(ClientOptions options) {
  if (!options.warn) options.warn = WarnOnStderr;
  if (options.profile.host.empty()) options.profile.host = boost::asio::ip::host_name();
  RIO_ASSIGN_OR_RETURN(std::unique_ptr<Rpc> rpc, Rpc::Create(options));
  return std::shared_ptr<Session>(new Session(std::move(options), std::move(rpc)),
                                  [](const Session* session) {
                                    if (!session->forked()) delete session;
                                  });
}

Session::Session(ClientOptions options, std::unique_ptr<Rpc> rpc)
    : options_(std::move(options)), rpc_(std::move(rpc)) {
  const std::string name = Printable(options_.name.empty() ? options_.profile.host : options_.name);
  trainer_ = fmt::format("{}-{:012x}", Shorten(name, kMaxNameBytes - 16), RandomBits() >> 16);
}

HeartbeatReply Session::membership() const {
  const std::lock_guard lock(mutex_);
  return last_reply_;
}

std::optional<LoaderStats> Session::Stats() const {
  LoaderStats stats = options_.meter ? options_.meter->Stats() : LoaderStats();
  if (stats.dataset.empty()) return std::nullopt;
  stats.name = trainer_;
  stats.host = options_.profile.host;
  return stats;
}

Session::~Session() { StopBeating(); }

Status Session::CheckUsable() const {
  if (forked()) {
    return absl::FailedPreconditionError(
        "this client was made before a fork, and its threads and leases stayed with the parent: "
        "make a new one in this process");
  }
  return closed_ ? absl::FailedPreconditionError("the client is closed") : Status();
}

Status Session::Join(const CallOptions& call) {
  if (const std::lock_guard lock(mutex_); joined_) return {};
  RIO_RETURN_IF_ERROR(Beat(call));
  const std::lock_guard lock(mutex_);
  if (!std::exchange(joined_, true) && !closed_)
    heartbeat_ = std::thread([this] { BeatUntilClosed(); });
  return {};
}

void Session::Hold(const std::shared_ptr<Holding>& holding) {
  const std::lock_guard lock(mutex_);
  holdings_.emplace(holding->task.lease, holding);
}

void Session::Drop(const Holding& holding) {
  const std::lock_guard lock(mutex_);
  holdings_.erase(holding.task.lease);
}

Status Session::Beat(const CallOptions& call, bool leaving) {
  std::unique_lock lock(mutex_);
  const auto holdings = holdings_;
  lock.unlock();
  const auto begun = std::chrono::steady_clock::now();
  auto next = holdings.begin();
  bool gave_up = false;
  do {
    // The profile goes along each time, for a master that has forgotten this trainer.
    HeartbeatRequest request{.trainer = trainer_,
                             .job_id = options_.job_id,
                             .profile = options_.profile,
                             .retrying = retrying_ > 0,
                             .hand_back = std::vector<LeaseTail>(),
                             .stats = Stats()};
    for (size_t entries = 0; next != holdings.end() && entries < kMaxEntriesPerBeat; ++next) {
      entries += 1 + request.progress.emplace_back(next->second->Progress()).skipped.size();
      if (auto tail = next->second->UnreportedTail())
        request.hand_back->push_back(*std::move(tail));
    }
    request.leaving = leaving && next == holdings.end();
    const StatusOr<HeartbeatReply> reply = rpc_->Call(request, call);
    if (kSuperseded.Matches(reply.status())) {
      for (const auto& [lease, holding] : holdings) holding->stale = true;
    }
    RIO_RETURN_IF_ERROR(reply.status());
    for (const LeaseProgress& progress : request.progress)
      holdings.at(progress.lease)->Acknowledge(progress);
    for (const std::string& lease : reply->stale) {
      if (holdings.contains(lease)) holdings.at(lease)->stale = true;
    }
    // After `stale`, so that a shortened lease is never taken for a live one.
    for (const LeaseTail& tail : *request.hand_back) holdings.at(tail.lease)->Acknowledge(tail);
    for (const auto& [lease, keep] : reply->wanted.value_or(std::vector<LeaseTail>())) {
      gave_up |= holdings.contains(lease) && holdings.at(lease)->GiveUpTail(keep);
    }
    BeatWithin(IntervalOf(*reply));
    const std::lock_guard guard(mutex_);
    last_reply_ = *reply;
  } while (next != holdings.end());
  if (gave_up) BeatWithin({});
  lock.lock();
  last_beat_ = begun;
  return {};
}

Status Session::BeatUnlessFresh(const CallOptions& call) {
  std::unique_lock lock(mutex_);
  if (std::chrono::steady_clock::now() - last_beat_ < kFreshFor) return {};
  lock.unlock();
  return Beat(call);
}

Status Session::HandBack(const Holding& holding, const CallOptions& call) {
  const auto [lease, consumed, skipped, reached] = holding.Progress();
  const std::optional<std::string> failure = holding.Failure();
  const Status status =
      failure ? rpc_->Call(TaskFailedRequest{lease, *failure, consumed, skipped, reached}, call)
                    .status()
              : rpc_->Call(ReleaseTaskRequest{lease, consumed, skipped, reached}, call).status();
  return kStaleLease.Matches(status) ? Status() : status;
}

void Session::BeatWithin(std::chrono::milliseconds time) {
  const auto due = std::chrono::steady_clock::now() + time;
  const std::lock_guard lock(mutex_);
  if (due >= next_beat_) return;
  next_beat_ = due;
  wake_.notify_all();
}

void Session::BeatUntilClosed() {
  const auto is_closed = [this] { return closed(); };
  std::unique_lock lock(mutex_);
  while (!closed_) {
    if (const auto due = next_beat_; std::chrono::steady_clock::now() < due) {
      wake_.wait_until(lock, due);
      continue;
    }
    next_beat_ = std::chrono::steady_clock::time_point::max();
    lock.unlock();
    // Whatever is wrong, the next call that someone waits for will say.
    if (!Beat({.interrupted = is_closed, .quiet = true}).ok()) BeatWithin(IntervalOf(membership()));
    lock.lock();
  }
}

void Session::StopBeating() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  std::thread heartbeat = std::move(heartbeat_);
  lock.unlock();
  wake_.notify_all();
  if (heartbeat.joinable()) heartbeat.join();
}

Status Session::Close() {
  StopBeating();
  std::unique_lock lock(mutex_);
  if (!std::exchange(joined_, false)) return {};
  const auto holdings = holdings_;
  lock.unlock();
  for (const auto& [lease, holding] : holdings) {
    if (holding->Failure()) RIO_RETURN_IF_ERROR(HandBack(*holding, {.hurried = true}));
  }
  const Status status = Beat({.hurried = true}, /*leaving=*/true);
  return holdings.empty() ? Status() : status;
}

}  // namespace riomaster
