#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "io/http/url.h"
#include "riomaster/interrupt.h"
#include "riomaster/status.h"

namespace riomaster {

// PEM files. Each may be empty.
struct TlsFiles {
  std::string ca;  // Trusted instead of the system's authorities.
  std::string cert;
  std::string key;
};

struct HttpReply {
  int status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // Their names are in lower case.
  std::optional<Place> redirected_to;

  // Empty if it is missing.
  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct HttpCall {
  std::string method = "GET";
  Url server;
  std::string target;  // The path and the query, escaped.
  std::vector<std::string> headers;
  std::string_view body;
  TlsFiles tls;
  bool direct = false;  // Whether it passes over the proxy that the environment names.
  // Never out of TLS. The headers go along, so they must hold no credentials.
  bool follows_redirects = false;
  // It fails unless it ends within `timeout`. Each `progress_bytes` start that time anew.
  std::chrono::milliseconds timeout{};
  uint64_t progress_bytes = ~uint64_t{0};
  uint64_t max_reply_bytes = uint64_t{1} << 30;
  // If set, it gets the body of a 2xx reply, piece by piece. Its error ends the request.
  std::function<Status(const HttpReply&, std::string_view)> sink;
};

// A request to a master or to etcd, which never goes through a proxy.
struct HttpPost {
  std::string_view path;
  std::string_view body;
  std::string authorization;  // Or empty for no such header.
  std::chrono::milliseconds timeout;
};

class CurlConnection;

// Keeps connections alive, and gives each call one of its own. Thread-safe, and of no use after a
// fork.
class HttpClient {
 public:
  // Checks that `files` can be used for posts to `urls`.
  static StatusOr<std::unique_ptr<HttpClient>> Create(const std::vector<Url>& urls,
                                                      const TlsFiles& files);
  explicit HttpClient(TlsFiles files = {});
  ~HttpClient();

  // One try. The error is Unavailable, Unauthenticated if the server's certificate is not trusted,
  // PermissionDenied for a bad redirect, or Cancelled if `interrupted` ended it. It never holds a
  // part of the request.
  StatusOr<HttpReply> Send(const HttpCall& request, const Interrupted& interrupted);
  StatusOr<HttpReply> Post(const Url& url, const HttpPost& post, const Interrupted& interrupted);

 private:
  const TlsFiles files_;
  std::mutex mutex_;
  std::multimap<std::string, std::unique_ptr<CurlConnection>> idle_;  // By server.
};

// Marks an error that a wrong address would explain, such as a refused connection.
Status Unreachable(std::string_view message);
bool IsUnreachable(const Status& error);

}  // namespace riomaster
