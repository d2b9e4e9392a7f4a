#include "client/rpc.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "io/store/object_url.h"
#include "protocol/token.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr const char* kDefaultPort = "8080";
constexpr const char* kReadyPath = "/readyz";
constexpr size_t kMaxMasters = 256;
constexpr milliseconds kScoutInterval = 2s;
constexpr milliseconds kScoutTimeout = 500ms;

// How long the master may think about a request before it answers.
milliseconds ThinkingTime(std::string_view method, std::string_view body) {
  if (method == SetDatasetRequest::kMethod || method == ChooseFilesRequest::kMethod) return 1h;
  if (method == CheckChunkRequest::kMethod) return 5min;
  if (method != GetTaskRequest::kMethod && method != GetJobRequest::kMethod) return 0ms;
  return milliseconds(
      std::min(FromJson<GetJobRequest>(body).value_or(GetJobRequest()).wait_ms, kMaxWaitMs));
}

}  // namespace

StatusOr<std::unique_ptr<Rpc>> Rpc::Create(const ClientOptions& options) {
  if (!IsValidToken(options.token))
    return absl::InvalidArgumentError("the token must be printable ASCII");
  StatusOr<std::vector<Url>> masters = Url::ParseList(options.master, kDefaultPort);
  RIO_RETURN_IF_ERROR(WithContext("master", masters.status()));
  RIO_ASSIGN_OR_RETURN(auto http, HttpClient::Create(*masters, {.ca = options.tls_ca}));
  return std::unique_ptr<Rpc>(new Rpc(options, *std::move(masters), std::move(http)));
}

std::vector<Url> Rpc::Masters() {
  const std::lock_guard lock(mutex_);
  return masters_;
}

StatusOr<std::string> Rpc::Post(std::string_view method, std::string_view body,
                                const CallOptions& call) {
  return PostTo("/v1/" + PercentEncode(method), body, ThinkingTime(method, body), call);
}

Status Rpc::AwaitReady(const CallOptions& call) {
  return PostTo(kReadyPath, "", 0ms, call).status();
}

StatusOr<std::string> Rpc::PostTo(std::string_view path, std::string_view body,
                                  milliseconds thinking_time, const CallOptions& call) {
  const milliseconds retry_for =
      call.hurried ? std::min<milliseconds>(options_.retry_for, 3s) : options_.retry_for;
  HttpPost post{path, body, options_.token.empty() ? "" : "Bearer " + options_.token,
                std::clamp<milliseconds>(retry_for, 3s, 10s) + thinking_time};
  std::optional<Clock::time_point> give_up;
  size_t master = leader_;
  // The first retry is at once: the master may just have closed an idle connection.
  milliseconds backoff = 0ms;
  for (size_t tries = 1;; ++tries) {
    const size_t tried = master;
    StatusOr<std::string> reply = Try(master, post, call.interrupted);
    if (!absl::IsUnavailable(reply.status())) return reply;
    if (!give_up) give_up = Clock::now() + retry_for;
    const std::vector<Url> masters = Masters();
    if (tries % masters.size() != 0) continue;
    const std::string problem = fmt::format("cannot reach the master at {}: {}",
                                            masters[tried].text(), Message(reply.status()));
    if (backoff > 0ms && Clock::now() >= *give_up) {
      return kUnavailable(fmt::format("{}; gave up after {}", problem, FormatDuration(retry_for)));
    }
    if (backoff == 320ms && !call.quiet) {
      options_.warn(fmt::format("{}; trying again for {}", problem, FormatDuration(retry_for)));
    }
    RIO_RETURN_IF_ERROR(Sleep(backoff / 2 + milliseconds(RandomBits() % (backoff.count() / 2 + 1)),
                              call.interrupted));
    backoff = std::clamp<milliseconds>(backoff * 2, 10ms, 500ms);
  }
}

StatusOr<std::string> Rpc::Try(size_t& master, const HttpPost& post,
                               const Interrupted& interrupted) {
  const Url url = Masters()[master];
  bool cancelled = false;
  Clock::time_point scouted = Clock::now();
  // A leader that hangs looks like a long poll. The others know better.
  StatusOr<HttpReply> reply = http_->Post(url, post, [&, known = leader_.load()] {
    cancelled = !Check(interrupted).ok();
    if (!cancelled && Clock::now() - scouted > kScoutInterval) {
      cancelled = !Scout(master, post.authorization, interrupted).ok();
      scouted = Clock::now();
    }
    return cancelled || (leader_ != known && leader_ != master);
  });
  if (absl::IsCancelled(reply.status()) && !cancelled) {
    master = leader_;
    return absl::UnavailableError("another master leads now");
  }
  if (absl::IsCancelled(reply.status())) return reply.status();
  // A leader may advertise a name that its certificate lacks, and still be among those given.
  if (absl::IsUnauthenticated(reply.status()) && master < given_)
    return ErrorKind{"untrusted", 401}(Message(reply.status()));
  if (!reply.ok()) {
    master = Next(master, std::nullopt);
    return absl::UnavailableError(Message(reply.status()));
  }
  if (reply->status < 500) leader_ = master;
  if (reply->status == 200) return std::move(reply->body);
  const ErrorDetail error = FromJson<ErrorReply>(reply->body).value_or(ErrorReply()).error;
  master = Next(master, error.leader);
  if (!error.code.empty()) return ErrorKind{error.code, reply->status}(error.message);
  return ErrorKind{"bad_reply", reply->status}(
      fmt::format("{} answered HTTP {}, and not as a master does", url.text(), reply->status));
}

// Looks for a leader among the other masters. Only an interruption is an error.
Status Rpc::Scout(size_t silent, const std::string& authorization, const Interrupted& interrupted) {
  const std::vector<Url> masters = Masters();
  for (size_t other = 0; other < given_; ++other) {
    if (other == silent) continue;
    const StatusOr<HttpReply> reply =
        http_->Post(masters[other], {kReadyPath, "", authorization, kScoutTimeout}, interrupted);
    if (absl::IsCancelled(reply.status())) return reply.status();
    if (reply.ok() && reply->status == 200) leader_ = other;
  }
  return {};
}

size_t Rpc::Next(size_t failed, const std::optional<std::string>& leader) {
  const StatusOr<Url> named = leader ? Url::Parse(*leader, kDefaultPort) : StatusOr<Url>();
  const std::lock_guard lock(mutex_);
  // The token must not be led out of TLS.
  if (named.ok() && named->tls == masters_[failed].tls && masters_.size() < kMaxMasters) {
    const size_t index = std::ranges::find(masters_, *named) - masters_.begin();
    if (index == masters_.size()) masters_.push_back(*named);
    // A wrong or outdated address must not keep the others from their turn.
    if (index != failed && RandomBits() % 4 != 0) return index;
  }
  return (failed + 1) % masters_.size();
}

}  // namespace riomaster
