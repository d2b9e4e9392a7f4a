#include "master/client/session.h"

#include <fmt/core.h>

#include <boost/asio/ip/host_name.hpp>

#include "base/random.h"
#include "base/text.h"
#include "master/protocol/errors.h"

namespace riomaster {
namespace {

// Keeps a heartbeat well under the master's limit on bodies.
constexpr size_t kMaxEntriesPerBeat = 512;

}  // namespace

Session::Session(Url url, ClientOptions options)
    : options_(std::move(options)), rpc_(std::move(url), options_) {
  if (!options_.warn)
    options_.warn = [](const std::string& text) {
      fmt::print(stderr, "riomaster: {}\n", Printable(text));
    };
  const std::string name = options_.name.empty() ? boost::asio::ip::host_name() : options_.name;
  trainer_ = fmt::format("{}-{:012x}", Shorten(name, kMaxNameBytes - 16), RandomBits() >> 16);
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
  auto next = holdings.begin();
  do {
    HeartbeatRequest request{trainer_};
    for (size_t entries = 0; next != holdings.end() && entries < kMaxEntriesPerBeat; ++next) {
      entries += 1 + request.progress.emplace_back(next->second->Progress()).skipped.size();
    }
    request.leaving = leaving && next == holdings.end();
    const StatusOr<HeartbeatReply> reply = rpc_.Call(request, call);
    if (kSuperseded.Matches(reply.status())) {
      for (const auto& [lease, holding] : holdings) holding->stale = true;
    }
    RIO_RETURN_IF_ERROR(reply.status());
    for (const LeaseProgress& progress : request.progress)
      holdings.at(progress.lease)->Acknowledge(progress);
    for (const std::string& lease : reply->stale) {
      if (holdings.contains(lease)) holdings.at(lease)->stale = true;
    }
    const std::lock_guard guard(mutex_);
    interval_ = std::chrono::milliseconds(std::max<uint64_t>(reply->heartbeat_ms, 10));
  } while (next != holdings.end());
  return {};
}

void Session::BeatUntilClosed() {
  const auto is_closed = [this] { return closed(); };
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, interval_, is_closed)) {
    lock.unlock();
    // Whatever is wrong, the next call that someone waits for will say.
    Beat({.interrupted = is_closed, .quiet = true}).IgnoreError();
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
  const bool holds_any = !holdings_.empty();
  lock.unlock();
  const Status status = Beat({.hurried = true}, /*leaving=*/true);
  return holds_any ? status : Status();
}

}  // namespace riomaster
