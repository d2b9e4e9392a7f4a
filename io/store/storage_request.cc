#include "io/store/storage_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>

#include "base/per_process.h"
#include "base/random.h"
#include "base/remembered.h"
#include "base/text.h"
#include "io/retry_budget.h"
#include "io/store/object_store.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// A try has stalled if it moves fewer bytes in this time, which doubles for the next two tries.
constexpr uint64_t kLeastProgressBytes = 4096;
constexpr milliseconds kStallTime = 5s;
// A server that has never answered, and cannot be reached, probably has a wrong name.
constexpr milliseconds kRetryUnknownFor = 5s;
constexpr milliseconds kQuietFor = 2s;

struct Storage {
  StatusOr<HttpReply> SendInTurn(const HttpCall& call, const Interrupted& interrupted) {
    RIO_RETURN_IF_ERROR(Check(interrupted));
    std::unique_lock lock(mutex);
    RIO_RETURN_IF_ERROR(
        Await(wake, lock, interrupted, [this] { return under_way < kMaxStorageRequests; }));
    ++under_way;
    lock.unlock();
    StatusOr<HttpReply> reply = http.Send(call, interrupted);
    lock.lock();
    --under_way;
    wake.notify_one();
    return reply;
  }

  std::mutex mutex;
  std::condition_variable wake;
  size_t under_way = 0;
  HttpClient http;
  Remembered<bool> answered;  // By server.
};

}  // namespace

bool StorageRequest::IsAnswer(const HttpReply& reply) {
  return reply.status / 100 == 2 || reply.status == 412 || reply.status == 416;
}

StatusOr<HttpReply> StorageRequest::Try(HttpCall call) {
  try_began_ = Clock::now();
  if (!failing_since_) tries_ = 0;
  call.headers.emplace_back("accept-encoding: identity");
  call.timeout = kStallTime * (1 << std::min(tries_, 2));
  call.progress_bytes = kLeastProgressBytes;
  call.max_reply_bytes = uint64_t{16} << 20;
  return Ask(std::move(call));
}

StatusOr<HttpReply> StorageRequest::Exchange(const HttpCall& call) {
  auto& storage = PerProcess<Storage>();
  const std::string server = call.server.text();
  StatusOr<HttpReply> reply = storage.SendInTurn(call, RetryScope::Current().interrupted);
  if (reply.ok() && IsAnswer(*reply)) {
    storage.answered.Put(server, true);
    if (reply->redirected_to) storage.answered.Put(reply->redirected_to->server.text(), true);
  }
  unknown_server_ = !storage.answered.Find(server);
  if (absl::IsUnauthenticated(reply.status()))
    return absl::PermissionDeniedError(Message(reply.status()));
  return absl::IsUnavailable(reply.status()) ? WithContext(server, reply.status()) : reply;
}

Status StorageRequest::AwaitRetry(const Status& error) {
  if (!absl::IsUnavailable(error)) return error;
  const RetryBudget& budget = RetryScope::Current();
  if (!failing_since_) {
    failing_since_ = Clock::now();
    tries_ = 0;
  }
  const bool misnamed = unknown_server_ && IsUnreachable(error);
  const milliseconds retry_for =
      misnamed ? std::min(budget.retry_for, kRetryUnknownFor) : budget.retry_for;
  const auto waited = Clock::now() - *failing_since_;
  // There is always a second try, since a server may just have closed an idle connection.
  if (tries_ > 0 && waited >= retry_for) {
    return absl::UnavailableError(
        fmt::format("{}; gave up after {}", Message(error), FormatDuration(retry_for)));
  }
  if (budget.warn && std::max(waited, Clock::now() - try_began_) >= kQuietFor &&
      !std::exchange(warned_, true)) {
    budget.warn(fmt::format("{}: {}; trying again for up to {}", url_.text(), Message(error),
                            FormatDuration(retry_for)));
  }
  budget.CountRetry();
  const milliseconds most = std::min<milliseconds>(50ms * (1 << std::min(tries_++, 6)), 2s);
  return Sleep(milliseconds(RandomBits() % most.count()), budget.interrupted);
}

StatusOr<HttpReply> StorageRequest::Send(const HttpCall& call,
                                         const std::function<Status(const HttpReply&)>& check) {
  while (true) {
    StatusOr<HttpReply> reply = Try(call);
    const Status error = reply.ok() && check ? check(*reply) : reply.status();
    if (error.ok()) return reply;
    RIO_RETURN_IF_ERROR(AwaitRetry(error));
  }
}

}  // namespace riomaster
