#include "io/store/storage_request.h"

#include <absl/time/clock.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>

#include "base/per_process.h"
#include "base/random.h"
#include "base/remembered.h"
#include "base/text.h"
#include "io/retry_budget.h"
#include "io/store/objects.h"
#include "io/store/storage_refusal.h"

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
constexpr int kMaxRedirects = 8;
constexpr int kMaxRenewals = 2;  // In one try.
constexpr const char* kUsualRegion = "us-east-1";

struct Place {
  Url server;
  std::string target;
};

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
  AwsAccount account;
  Remembered<bool> answered;        // By server.
  Remembered<std::string> regions;  // By bucket, for a profile that names none.
  Remembered<Place> redirects;      // By address and version.
};

bool IsAnswer(const HttpReply& reply) {
  return reply.status / 100 == 2 || reply.status == 412 || reply.status == 416;
}

// Leaves the escapes that it has.
std::string TargetOf(std::string_view path) {
  std::string target = "/";
  for (size_t i = 0; i < path.size(); ++i) {
    const bool escape =
        path[i] == '%' && PercentDecode(path.substr(i, 3)).size() == 1 && i + 2 < path.size();
    target += escape ? "%" : PercentEncode(path.substr(i, 1), "/!$&'()*+,;=:@");
  }
  return target;
}

// Its user and password, if it has any, are dropped.
StatusOr<Place> PlaceOfRedirect(const Place& from, const std::string& location) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(url.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  curl_url_set(url.get(), CURLUPART_URL, (from.server.text() + from.target).c_str(), 0);
  const bool valid = curl_url_set(url.get(), CURLUPART_URL, location.c_str(),
                                  CURLU_ALLOW_SPACE | CURLU_URLENCODE) == CURLUE_OK;
  const StatusOr<Url> server = Url::Parse(
      fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT)),
      "");
  if (!valid || !server.ok() || (from.server.tls && !server->tls))
    return absl::PermissionDeniedError("the server redirects it out of TLS, or to no web address");
  const std::string query = part(CURLUPART_QUERY);
  return Place{*server, part(CURLUPART_PATH) + (query.empty() ? "" : "?") + query};
}

}  // namespace

StatusOr<HttpReply> StorageRequest::Try(HttpCall call) {
  try_began_ = Clock::now();
  if (!failing_since_) tries_ = 0;
  call.headers.emplace_back("accept-encoding: identity");
  call.timeout = kStallTime * (1 << std::min(tries_, 2));
  call.progress_bytes = kLeastProgressBytes;
  call.max_reply_bytes = uint64_t{16} << 20;
  return url_.scheme.starts_with("http") ? TryWebServer(std::move(call)) : TryBucket(call);
}

StatusOr<HttpReply> StorageRequest::Exchange(const HttpCall& call) {
  auto& storage = PerProcess<Storage>();
  const std::string server = call.server.text();
  StatusOr<HttpReply> reply = storage.SendInTurn(call, RetryScope::Current().interrupted);
  if (reply.ok() && IsAnswer(*reply)) storage.answered.Put(server, true);
  unknown_server_ = !storage.answered.Find(server);
  if (absl::IsUnauthenticated(reply.status()))
    return absl::PermissionDeniedError(Message(reply.status()));
  return absl::IsUnavailable(reply.status()) ? WithContext(server, reply.status()) : reply;
}

StatusOr<HttpReply> StorageRequest::TryBucket(const HttpCall& unsigned_call) {
  auto& storage = PerProcess<Storage>();
  const Interrupted& interrupted = RetryScope::Current().interrupted;
  RIO_ASSIGN_OR_RETURN(AwsAccount::Profile profile, storage.account.Get(refused_, interrupted));
  for (int again = 0;; ++again) {
    const std::string bucket = profile->endpoint + " " + url_.origin();
    const std::string region = profile->region.empty()
                                   ? storage.regions.Find(bucket).value_or(kUsualRegion)
                                   : profile->region;
    HttpCall call = unsigned_call;
    call.tls.ca = profile->ca_bundle;
    RIO_RETURN_IF_ERROR(AddressToBucket(url_, query_, profile->endpoint, region, call));
    const Credentials credentials = CredentialsFor(url_, call, profile->credentials);
    if (!credentials.key.empty()) SignForBucket(credentials, region, absl::Now(), call);
    RIO_ASSIGN_OR_RETURN(HttpReply reply, Exchange(call));
    if (IsAnswer(reply)) return reply;

    Status refusal = RefusalOfBucket(reply, *profile, region, !query_.empty());
    if (again == kMaxRenewals) return refusal;
    if (const std::string right = RightRegionOf(reply, region); !right.empty()) {
      if (!profile->region.empty()) return refusal;
      storage.regions.Put(bucket, right);
      continue;
    }
    if (!BlamesCredentials(reply)) return refusal;
    if (credentials.key.empty() && (url_.scheme == "gs" || !profile->credentials.key.empty()))
      return RefusalOfOthersKeys(reply);
    refused_ = profile;
    RIO_ASSIGN_OR_RETURN(profile, storage.account.Get(refused_, interrupted));
    if (profile->credentials == refused_->credentials) return refusal;
  }
}

StatusOr<HttpReply> StorageRequest::TryWebServer(HttpCall call) {
  Remembered<Place>& redirects = PerProcess<Storage>().redirects;
  const std::string address = url_.origin() + "/" + url_.path + " " + version_.value_or("");
  RIO_ASSIGN_OR_RETURN(const Url first_server, Url::Parse(url_.origin(), ""));
  const Place first{first_server, TargetOf(url_.path)};
  std::optional<Place> known = version_ ? redirects.Find(address) : std::nullopt;
  Place place = known.value_or(first);
  for (int hops = 0; hops <= kMaxRedirects; ++hops) {
    call.server = place.server;
    call.target = place.target;
    StatusOr<HttpReply> reply = Exchange(call);
    if (!reply.ok() || !IsAnswer(*reply)) redirects.Forget(address);
    if (!reply.ok()) return reply;
    if (IsAnswer(*reply)) {
      if (hops > 0 && version_) redirects.Put(address, place);
      return reply;
    }
    if (std::exchange(known, std::nullopt)) {  // The place to which it was led has expired.
      place = first;
    } else if (reply->status / 100 == 3 && !reply->header("location").empty()) {
      RIO_ASSIGN_OR_RETURN(place, PlaceOfRedirect(place, reply->header("location")));
    } else {
      return RefusalOfWebServer(*reply);
    }
  }
  return absl::PermissionDeniedError(
      fmt::format("the server redirects it more than {} times", kMaxRedirects));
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
    budget.warn(fmt::format("{}/{}: {}; trying again for up to {}", url_.origin(), url_.path,
                            Message(error), FormatDuration(retry_for)));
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
