#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "riomaster/errors.h"
#include "riomaster/json.h"
#include "riomaster/status.h"

namespace riomaster {

// Ascending over the life of a server.
using RequestId = uint64_t;

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query.
  std::string host;
  std::optional<std::string> origin;
  std::string authorization;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string_view content_type;  // A constant, or empty for JSON.
};

inline HttpResponse ErrorResponse(const Status& error) {
  const std::string code = ErrorCodeOf(error);
  return {
      HttpStatusOf(error),
      ToJson(ErrorReply{{code.empty() ? std::string(kUnavailable.code) : code, Message(error)}})};
}

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  // Sees a request before its body is read, and returns the largest body that it takes.
  virtual StatusOr<size_t> Admit(const HttpRequest& request) = 0;
  // Leads to one HttpServer::Respond, now or later.
  virtual void OnRequest(RequestId id, const HttpRequest& request,
                         std::chrono::steady_clock::time_point now) = 0;
  // The peer has left, or will send nothing more. A response may still reach it.
  virtual void OnHangUp(RequestId id) = 0;
};

}  // namespace riomaster
