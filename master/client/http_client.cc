#include "master/client/http_client.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <regex>

#include "base/text.h"

namespace riomaster {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

StatusOr<Url> Url::Parse(std::string_view text) {
  static const std::regex pattern(R"((http://)?((?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?)/*)",
                                  std::regex::icase);
  const std::string url(Shorten(Trim(text), 300));
  std::smatch match;
  if (!std::regex_match(url, match, pattern) || (match[5].matched && std::stoi(match[5]) > 65535)) {
    return absl::InvalidArgumentError(
        fmt::format("\"{}\" is not a master's address, such as http://127.0.0.1:8080", url));
  }
  const std::string default_port = match[1].matched ? "80" : "8080";
  return Url{match[3].matched ? match[3] : match[4], match[5].matched ? match[5] : default_port,
             match[2]};
}

class HttpClient::Connection {
 public:
  StatusOr<HttpReply> Exchange(const Url& url, const std::string& request,
                               Clock::time_point deadline, const Interrupted& interrupted) {
    const auto await = [&] { return Await(deadline, interrupted); };
    const auto done = [this](const error_code& error, const auto& /*result*/) { outcome_ = error; };
    if (!socket_.is_open()) {
      error_code error;
      const auto endpoints = asio::ip::tcp::resolver(io_).resolve(url.host, url.port, error);
      if (error) return absl::UnavailableError(error.message());
      asio::async_connect(socket_, endpoints, done);
      RIO_RETURN_IF_ERROR(await());
      socket_.set_option(asio::ip::tcp::no_delay(true), error);
      ::fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
      buffer_.reserve(16384);
    }
    asio::async_write(socket_, asio::buffer(request), done);
    RIO_RETURN_IF_ERROR(await());
    auto& parser = parser_.emplace();
    parser.body_limit(kMaxReplyBytes);
    http::async_read(socket_, buffer_, parser, done);
    RIO_RETURN_IF_ERROR(await());
    if (!parser.keep_alive()) socket_ = asio::ip::tcp::socket(io_);
    return HttpReply{static_cast<int>(parser.get().result_int()), std::move(parser.get().body())};
  }

 private:
  static constexpr uint64_t kMaxReplyBytes = uint64_t{1} << 30;

  // After an error the operation may still be under way, so the connection must be destroyed.
  Status Await(Clock::time_point deadline, const Interrupted& interrupted) {
    io_.restart();
    while (io_.run_for(std::chrono::milliseconds(20)), !outcome_) {
      if (interrupted && interrupted()) return absl::CancelledError("interrupted");
      if (Clock::now() > deadline) return absl::UnavailableError("no reply in time");
    }
    const error_code error = *std::exchange(outcome_, std::nullopt);
    return error ? absl::UnavailableError(error.message()) : Status();
  }

  std::optional<error_code> outcome_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::response_parser<http::string_body>> parser_;
  asio::io_context io_{1};
  asio::ip::tcp::socket socket_{io_};
};

HttpClient::HttpClient(Url url, std::string token)
    : url_(std::move(url)), token_(std::move(token)) {}
HttpClient::~HttpClient() = default;

StatusOr<HttpReply> HttpClient::Post(std::string_view path, std::string_view body,
                                     std::chrono::milliseconds timeout,
                                     const Interrupted& interrupted) {
  const std::string request = fmt::format(
      "POST {} HTTP/1.1\r\nHost: {}\r\n{}Content-Type: application/json\r\nContent-Length: "
      "{}\r\n\r\n{}",
      path, url_.authority, token_.empty() ? "" : "Authorization: Bearer " + token_ + "\r\n",
      body.size(), body);
  StatusOr<HttpReply> reply;
  try {
    if (!connection_) connection_ = std::make_unique<Connection>();
    reply = connection_->Exchange(url_, request, Clock::now() + timeout, interrupted);
  } catch (const boost::system::system_error& error) {  // Such as no descriptor for the io_context.
    reply = absl::UnavailableError(error.code().message());
  }
  if (!reply.ok()) connection_.reset();
  return reply;
}

}  // namespace riomaster
