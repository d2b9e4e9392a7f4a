#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/status.h"
#include "master/client/options.h"

namespace riomaster {

struct Url {
  std::string host;
  std::string port;
  std::string authority;

  // Takes http://HOST:PORT and HOST:PORT.
  static StatusOr<Url> Parse(std::string_view text);
};

struct HttpReply {
  int status = 0;
  std::string body;
};

// One kept-alive connection, made when it is needed. For one thread at a time.
class HttpClient {
 public:
  HttpClient(Url url, std::string token);
  ~HttpClient();

  // One try. The error is Unavailable, or Cancelled if `interrupted` ended it.
  StatusOr<HttpReply> Post(std::string_view path, std::string_view body,
                           std::chrono::milliseconds timeout, const Interrupted& interrupted);

 private:
  class Connection;
  Url url_;
  std::string token_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace riomaster
