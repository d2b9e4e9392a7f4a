#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "master/client/http_client.h"
#include "master/client/options.h"
#include "master/protocol/json.h"

namespace riomaster {

struct CallOptions {
  Interrupted interrupted;
  bool hurried = false;  // A few seconds of retries at most, as when closing.
  bool quiet = false;    // No warning of retries.
};

// Calls to the master, with retries and backoff. Thread-safe: each call has a connection of its
// own.
class Rpc {
 public:
  Rpc(Url url, const ClientOptions& options) : url_(std::move(url)), options_(options) {}

  template <class Request>
  StatusOr<typename Request::Reply> Call(const Request& request, const CallOptions& call) {
    RIO_ASSIGN_OR_RETURN(const std::string reply, Post(Request::kMethod, ToJson(request), call));
    return FromJson<typename Request::Reply>(reply);
  }

  StatusOr<std::string> Post(std::string_view method, std::string_view body,
                             const CallOptions& call);

 private:
  StatusOr<std::string> Try(std::string_view method, std::string_view body,
                            std::chrono::milliseconds timeout, const Interrupted& interrupted);

  const Url url_;
  const ClientOptions& options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

}  // namespace riomaster
