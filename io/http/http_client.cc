#include "io/http/http_client.h"

#include "io/environment.h"
#include "io/http/curl_connection.h"
#include "io/http/tls_context.h"

namespace riomaster {

HttpClient::HttpClient(TlsFiles files) : files_(std::move(files)) {}
HttpClient::~HttpClient() = default;

StatusOr<std::unique_ptr<HttpClient>> HttpClient::Create(const std::vector<Url>& urls,
                                                         const TlsFiles& files) {
  NoteEnvironment();
  if (std::ranges::any_of(urls, &Url::tls)) {
    RIO_RETURN_IF_ERROR(MakeTlsContext(boost::asio::ssl::context::tls_client, files).status());
  } else if (!files.ca.empty() || !files.cert.empty()) {
    return absl::InvalidArgumentError(
        "a certificate is given, so the address must start with https://");
  }
  return std::make_unique<HttpClient>(files);
}

StatusOr<HttpReply> HttpClient::Send(const HttpCall& request, const Interrupted& interrupted) {
  constexpr size_t kMaxIdleConnections = 64;
  const std::string server = request.server.text();
  std::unique_lock lock(mutex_);
  auto idle = idle_.extract(server);
  lock.unlock();
  auto connection = idle ? std::move(idle.mapped()) : std::make_unique<CurlConnection>();
  StatusOr<HttpReply> reply = connection->Exchange(request, interrupted);
  lock.lock();
  // Whatever broke this connection has probably broken the others.
  if (absl::IsUnavailable(reply.status())) idle_.erase(server);
  if (reply.ok() && idle_.size() == kMaxIdleConnections) idle_.erase(idle_.begin());
  if (reply.ok()) idle_.emplace(server, std::move(connection));
  return reply;
}

StatusOr<HttpReply> HttpClient::Post(const Url& url, const HttpPost& post,
                                     const Interrupted& interrupted) {
  HttpCall request{.method = "POST",
                   .server = url,
                   .target = std::string(post.path),
                   .headers = {"Content-Type: application/json"},
                   .body = post.body,
                   .tls = files_,
                   .direct = true,
                   .timeout = post.timeout};
  if (!post.authorization.empty())
    request.headers.push_back("Authorization: " + post.authorization);
  return Send(request, interrupted);
}

}  // namespace riomaster
