#include "master/client/rpc.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/random.h"
#include "base/text.h"
#include "master/protocol/errors.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// How long the master may think about a request before it answers.
milliseconds ThinkingTime(std::string_view method, std::string_view body) {
  if (method == SetDatasetRequest::kMethod) return 1h;
  if (method != GetTaskRequest::kMethod) return 0ms;
  return milliseconds(std::min<uint64_t>(
      FromJson<GetTaskRequest>(body).value_or(GetTaskRequest()).wait_ms, kMaxWaitMs));
}

Status Sleep(milliseconds duration, const Interrupted& interrupted) {
  const Clock::time_point end = Clock::now() + duration;
  do {
    if (interrupted && interrupted()) return absl::CancelledError("interrupted");
    std::this_thread::sleep_until(std::min(end, Clock::now() + 20ms));
  } while (Clock::now() < end);
  return {};
}

}  // namespace

StatusOr<std::string> Rpc::Post(std::string_view method, std::string_view body,
                                const CallOptions& call) {
  const milliseconds retry_for =
      call.hurried ? std::min<milliseconds>(options_.retry_for, 3s) : options_.retry_for;
  const milliseconds timeout =
      std::clamp<milliseconds>(retry_for, 3s, 10s) + ThinkingTime(method, body);
  std::optional<Clock::time_point> give_up;
  // The first retry is at once: the master may just have closed an idle connection.
  for (milliseconds backoff = 0ms;; backoff = std::clamp<milliseconds>(backoff * 2, 10ms, 1s)) {
    StatusOr<std::string> reply = Try(method, body, timeout, call.interrupted);
    if (!absl::IsUnavailable(reply.status())) return reply;
    const std::string problem =
        fmt::format("cannot reach the master at {}: {}", url_.authority, Message(reply.status()));
    if (!give_up) {
      give_up = Clock::now() + retry_for;
    } else if (Clock::now() >= *give_up) {
      return absl::UnavailableError(
          fmt::format("{}; gave up after {}", problem, FormatDuration(retry_for)));
    }
    if (backoff == 320ms && !call.quiet) {
      options_.warn(fmt::format("{}; trying again for {}", problem, FormatDuration(retry_for)));
    }
    RIO_RETURN_IF_ERROR(Sleep(backoff / 2 + milliseconds(RandomBits() % (backoff.count() / 2 + 1)),
                              call.interrupted));
  }
}

StatusOr<std::string> Rpc::Try(std::string_view method, std::string_view body, milliseconds timeout,
                               const Interrupted& interrupted) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<HttpClient>(url_, options_.token));
  std::unique_ptr<HttpClient> http = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  RIO_ASSIGN_OR_RETURN(HttpReply reply,
                       http->Post(fmt::format("/v1/{}", method), body, timeout, interrupted));
  lock.lock();
  idle_.push_back(std::move(http));
  lock.unlock();

  if (reply.status == 200) return std::move(reply.body);
  const ErrorDetail error = FromJson<ErrorReply>(reply.body).value_or(ErrorReply()).error;
  if (!error.code.empty()) return ErrorKind{error.code, reply.status}(error.message);
  return ErrorKind{"bad_reply", reply.status}(
      fmt::format("{} answered HTTP {}, and not as a master does", url_.authority, reply.status));
}

}  // namespace riomaster
