#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "io/url.h"
#include "riomaster/interrupt.h"
#include "riomaster/status.h"

namespace riomaster {

// PEM files. Each may be empty.
struct TlsFiles {
  std::string ca;  // Trusted instead of the system's authorities.
  std::string cert;
  std::string key;
};

struct HttpPost {
  std::string_view path;
  std::string_view body;
  std::string authorization;  // Or empty for no such header.
  std::chrono::milliseconds timeout;
};

struct HttpReply {
  int status = 0;
  std::string body;
};

// Keeps connections alive, and gives each call one of its own. Thread-safe.
class HttpClient {
 public:
  // `urls` says whether TLS will be needed.
  static StatusOr<std::unique_ptr<HttpClient>> Create(const std::vector<Url>& urls,
                                                      const TlsFiles& files);
  ~HttpClient();

  // One try. The error is Unavailable, Unauthenticated if the server's certificate is not trusted,
  // or Cancelled if `interrupted` ended it.
  StatusOr<HttpReply> Post(const Url& url, const HttpPost& post, const Interrupted& interrupted);

 private:
  struct Pool;
  explicit HttpClient(std::unique_ptr<Pool> pool);

  std::unique_ptr<Pool> pool_;
};

}  // namespace riomaster
