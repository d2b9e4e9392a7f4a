#include "io/http_client.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <map>
#include <mutex>

#include "io/tls_context.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

// After an error an operation may still be under way, so the connection must be destroyed.
class Connection {
 public:
  bool is_open() const { return socket_.is_open(); }
  void Limit(Clock::time_point deadline, const Interrupted& interrupted) {
    deadline_ = deadline;
    interrupted_ = &interrupted;
  }

  // `tls` is null for plain HTTP.
  Status Open(const Url& url, asio::ssl::context* tls) {
    error_code error;
    const auto endpoints = tcp::resolver(io_).resolve(url.host, url.port, error);
    if (error) return absl::UnavailableError(error.message());
    asio::async_connect(
        socket_, endpoints,
        [this](const error_code& failure, const tcp::endpoint& /*to*/) { outcome_ = failure; });
    RIO_RETURN_IF_ERROR(Await());
    socket_.set_option(tcp::no_delay(true), error);
    ::fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    if (tls == nullptr) return {};

    SSL* ssl = tls_.emplace(socket_, *tls).native_handle();
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), url.host.c_str()) != 1) {
      RIO_CHECK(SSL_set1_host(ssl, url.host.c_str()) == 1);
      SSL_set_tlsext_host_name(ssl, url.host.c_str());
    }
    tls_->async_handshake(asio::ssl::stream_base::client,
                          [this](const error_code& failure) { outcome_ = failure; });
    Status shaken = Await();
    if (const auto verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
      return absl::UnauthenticatedError(fmt::format("the certificate of {} is not trusted: {}",
                                                    url.text(),
                                                    X509_verify_cert_error_string(verdict)));
    }
    return shaken;
  }

  StatusOr<HttpReply> Exchange(const std::string& request) {
    const auto done = [this](const error_code& error, size_t size) {
      outcome_ = error;
      transferred_ = size;
    };
    tls_ ? asio::async_write(*tls_, asio::buffer(request), done)
         : asio::async_write(socket_, asio::buffer(request), done);
    RIO_RETURN_IF_ERROR(Await());
    http::response_parser<http::string_body> parser;
    parser.body_limit(kMaxReplyBytes);
    parser.eager(true);
    while (!parser.is_done()) {
      const auto room = buffer_.prepare(kStepBytes);
      tls_ ? tls_->async_read_some(room, done) : socket_.async_read_some(room, done);
      RIO_RETURN_IF_ERROR(Await());
      buffer_.commit(transferred_);
      error_code error;
      while (buffer_.size() > 0 && !error && !parser.is_done())
        buffer_.consume(parser.put(buffer_.data(), error));
      if ((error && error != http::error::need_more) || buffer_.size() > kStepBytes) {
        return absl::UnavailableError("the reply is not HTTP; if the server has TLS, use https://");
      }
    }
    if (!parser.keep_alive()) socket_.close();
    return HttpReply{static_cast<int>(parser.get().result_int()), std::move(parser.get().body())};
  }

 private:
  static constexpr uint64_t kMaxReplyBytes = uint64_t{1} << 30;
  static constexpr size_t kStepBytes = 65536;

  Status Await() {
    io_.restart();
    while (io_.run_for(kInterruptInterval), !outcome_) {
      RIO_RETURN_IF_ERROR(Check(*interrupted_));
      if (Clock::now() > deadline_) return absl::UnavailableError("no reply in time");
    }
    const error_code error = *std::exchange(outcome_, std::nullopt);
    return error ? absl::UnavailableError(error.message()) : Status();
  }

  Clock::time_point deadline_;
  const Interrupted* interrupted_ = nullptr;
  std::optional<error_code> outcome_;
  size_t transferred_ = 0;
  boost::beast::flat_buffer buffer_;
  asio::io_context io_{1};
  tcp::socket socket_{io_};
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
};

}  // namespace

struct HttpClient::Pool {
  std::optional<asio::ssl::context> tls;
  std::mutex mutex;
  std::multimap<std::string, std::unique_ptr<Connection>> idle;
};

HttpClient::HttpClient(std::unique_ptr<Pool> pool) : pool_(std::move(pool)) {}
HttpClient::~HttpClient() = default;

StatusOr<std::unique_ptr<HttpClient>> HttpClient::Create(const std::vector<Url>& urls,
                                                         const TlsFiles& files) {
  auto pool = std::make_unique<Pool>();
  if (std::ranges::any_of(urls, &Url::tls)) {
    RIO_ASSIGN_OR_RETURN(pool->tls, MakeTlsContext(asio::ssl::context::tls_client, files));
    pool->tls->set_verify_mode(asio::ssl::verify_peer);
    if (files.ca.empty()) pool->tls->set_default_verify_paths();
  } else if (!files.ca.empty() || !files.cert.empty()) {
    return absl::InvalidArgumentError(
        "a certificate is given, so the address must start with https://");
  }
  return std::unique_ptr<HttpClient>(new HttpClient(std::move(pool)));
}

StatusOr<HttpReply> HttpClient::Post(const Url& url, const HttpPost& post,
                                     const Interrupted& interrupted) try {
  RIO_CHECK(!url.tls || pool_->tls);
  std::unique_lock lock(pool_->mutex);
  auto idle = pool_->idle.extract(url.text());
  lock.unlock();
  auto connection = idle ? std::move(idle.mapped()) : std::make_unique<Connection>();
  connection->Limit(Clock::now() + post.timeout, interrupted);
  if (!connection->is_open())
    RIO_RETURN_IF_ERROR(connection->Open(url, url.tls ? &*pool_->tls : nullptr));
  StatusOr<HttpReply> reply = connection->Exchange(
      fmt::format("POST {} HTTP/1.1\r\nHost: {}\r\n{}Content-Type: "
                  "application/json\r\nContent-Length: {}\r\n\r\n{}",
                  post.path, url.authority(),
                  post.authorization.empty() ? "" : "Authorization: " + post.authorization + "\r\n",
                  post.body.size(), post.body));
  lock.lock();
  if (reply.ok() && connection->is_open()) pool_->idle.emplace(url.text(), std::move(connection));
  // Whatever broke this connection has probably broken the others.
  if (absl::IsUnavailable(reply.status())) pool_->idle.erase(url.text());
  return reply;
} catch (const boost::system::system_error& error) {  // Such as no descriptor for the io_context.
  return absl::UnavailableError(error.code().message());
}

}  // namespace riomaster
