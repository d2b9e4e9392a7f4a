#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "io/http/http_client.h"
#include "riomaster/json.h"
#include "riomaster/options.h"

namespace riomaster {

struct CallOptions {
  Interrupted interrupted;
  bool hurried = false;  // A few seconds of retries at most, as when closing.
  bool quiet = false;    // No warning of retries.
};

// Calls to whichever master leads, with retries and backoff. Thread-safe.
class Rpc {
 public:
  static StatusOr<std::unique_ptr<Rpc>> Create(const ClientOptions& options);

  template <class Request>
  StatusOr<typename Request::Reply> Call(const Request& request, const CallOptions& call) {
    RIO_ASSIGN_OR_RETURN(const std::string reply, Post(Request::kMethod, ToJson(request), call));
    return FromJson<typename Request::Reply>(reply);
  }
  StatusOr<std::string> Post(std::string_view method, std::string_view body,
                             const CallOptions& call);
  // A master that is starting holds a call back without a word. This one it answers with how far it
  // is.
  Status AwaitReady(const CallOptions& call);

 private:
  Rpc(ClientOptions options, std::vector<Url> masters, std::unique_ptr<HttpClient> http)
      : options_(std::move(options)),
        http_(std::move(http)),
        given_(masters.size()),
        masters_(std::move(masters)) {}
  StatusOr<std::string> PostTo(std::string_view path, std::string_view body,
                               std::chrono::milliseconds thinking_time, const CallOptions& call);
  // After a failure, `master` is the one to try next.
  StatusOr<std::string> Try(size_t& master, const HttpPost& post, const Interrupted& interrupted);
  Status Scout(size_t silent, const std::string& authorization, const Interrupted& interrupted);
  size_t Next(size_t failed, const std::optional<std::string>& leader);
  std::vector<Url> Masters();

  const ClientOptions options_;
  const std::unique_ptr<HttpClient> http_;
  const size_t given_;
  std::mutex mutex_;
  std::vector<Url> masters_;        // Those given, and leaders that they have named.
  std::atomic<size_t> leader_ = 0;  // The last that answered.
};

}  // namespace riomaster
