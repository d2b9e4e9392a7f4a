#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "io/http/http_client.h"
#include "io/store/object_url.h"

namespace riomaster {

// The tries at one request to storage. It tells a refusal from a passing fault, and waits within
// the thread's RetryBudget.
class StorageRequest {
 public:
  virtual ~StorageRequest() = default;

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

 protected:
  explicit StorageRequest(ObjectUrl url) : url_(std::move(url)) {}

  const ObjectUrl& url() const { return url_; }
  // Addresses the call, and gives what Try() gives.
  virtual StatusOr<HttpReply> Ask(HttpCall call) = 0;
  StatusOr<HttpReply> Exchange(const HttpCall& call);
  // Whether Try() may give it.
  static bool IsAnswer(const HttpReply& reply);

 private:
  using Clock = std::chrono::steady_clock;

  const ObjectUrl url_;
  bool unknown_server_ = false;  // The last try went to one that has never given what was asked.
  int tries_ = 0;                // That have failed since the last progress.
  Clock::time_point try_began_;
  std::optional<Clock::time_point> failing_since_;
  bool warned_ = false;
};

}  // namespace riomaster
