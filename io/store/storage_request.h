#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "io/http/http_client.h"
#include "io/store/aws_account.h"
#include "io/store/s3_call.h"

namespace riomaster {

// The tries at one request to a bucket or a web server: it signs, follows redirects, renews
// credentials, and tells a refusal from a passing fault. It waits with the thread's RetryBudget.
class StorageRequest {
 public:
  // `query` is for a bucket.
  explicit StorageRequest(ObjectUrl url, Query query = {})
      : url_(std::move(url)), query_(std::move(query)) {}

  // Lets it go straight to where an earlier request for this version was redirected.
  void TieToVersion(const std::string& etag) { version_ = etag; }

  // One try. `call` has no server or target yet. The reply is 2xx, 412 or 416. The error is
  // NotFound, PermissionDenied for any other refusal, Unavailable if another try may help, or
  // Cancelled. It holds no secret, and leaves the object's name to the caller.
  StatusOr<HttpReply> Try(HttpCall call);

  // After a try has failed with `error`: waits for the next, or returns the final error.
  Status AwaitRetry(const Status& error);
  // Starts the budget anew.
  void NoteProgress() { failing_since_.reset(); }

  // Tries until a reply passes `check`, which may be empty.
  StatusOr<HttpReply> Send(const HttpCall& call,
                           const std::function<Status(const HttpReply&)>& check = {});

 private:
  using Clock = std::chrono::steady_clock;

  StatusOr<HttpReply> Exchange(const HttpCall& call);
  StatusOr<HttpReply> TryBucket(const HttpCall& unsigned_call);
  StatusOr<HttpReply> TryWebServer(HttpCall call);

  const ObjectUrl url_;
  const Query query_;
  std::optional<std::string> version_;
  AwsAccount::Profile refused_;
  bool unknown_server_ = false;  // The last try went to one that has never given what was asked.
  int tries_ = 0;                // That have failed since the last progress.
  Clock::time_point try_began_;
  std::optional<Clock::time_point> failing_since_;
  bool warned_ = false;
};

}  // namespace riomaster
