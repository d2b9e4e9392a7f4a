// Reading requests from one peer and writing its responses.

#include <fmt/compile.h>
#include <sys/epoll.h>

#include <boost/asio/ssl/context.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "master/server/http_server.h"
#include "master/server/wire.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;
using namespace std::literals;

constexpr size_t kMaxHeaderBytes = size_t{16} << 10;
constexpr size_t kMaxUnparsedBytes = size_t{64} << 10;  // Beast sets no limit on chunk headers.
constexpr size_t kMaxBodyBytesInAll = size_t{256} << 20;
constexpr size_t kSmallBytes = 4096;  // Buffers up to this size are kept, and always granted.

constexpr std::string_view kBrowserHeaders =
    "\r\nContent-Security-Policy: default-src 'self'; img-src data:; frame-ancestors 'none'"
    "\r\nX-Content-Type-Options: nosniff\r\nCache-Control: no-cache";

void Reset(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kSmallBytes) buffer.shrink_to_fit();
}

// Keeps just the fields that the master looks at.
class RequestParser final : public http::basic_parser<true> {
 public:
  explicit RequestParser(HttpRequest& request) : request_(request) {
    header_limit(kMaxHeaderBytes);
    body_limit(std::numeric_limits<uint64_t>::max());  // The limit depends on the path.
  }

  bool expects_continue = false;
  bool is_http_1_0 = false;

 private:
  void on_request_impl(http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    request_.method = method;
    // In the absolute form, http://host/path, the target's host counts and the Host header does
    // not.
    if (const size_t scheme = target.find("://");
        !target.starts_with('/') && scheme != string_view::npos) {
      target.remove_prefix(scheme + 3);
      request_.host = target.substr(0, target.find_first_of("/?"));
      target.remove_prefix(request_.host.size());
      absolute_form_ = true;
    }
    request_.path = target.substr(0, target.find('?'));
    if (request_.path.empty()) request_.path = "/";
    is_http_1_0 = version == 10;
  }

  void on_field_impl(http::field name, string_view /*spelling*/, string_view value,
                     error_code& /*error*/) override {
    if (name == http::field::host && !absolute_form_) request_.host = value;
    if (name == http::field::origin) request_.origin = value;
    if (name == http::field::authorization) request_.authorization = value;
    if (name == http::field::expect) expects_continue = true;
  }

  size_t on_body_impl(string_view bytes, error_code& /*error*/) override {
    request_.body += bytes;
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, string_view bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int /*code*/, string_view /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, string_view /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
  // NOLINTNEXTLINE(modernize-use-override): only newer releases of Beast have it.
  virtual void on_trailer_field_impl(http::field /*name*/, string_view /*spelling*/,
                                     string_view /*value*/, error_code& /*error*/) {}

  HttpRequest& request_;
  bool absolute_form_ = false;
};

}  // namespace

// It is read from whenever there is room, so that a peer that leaves a long poll is noticed.
class Peer final : public HttpConnection {
 public:
  Peer(HttpServer& server, Wire wire) : server_(server), wire_(std::move(wire)) {}

  void Receive(std::span<char> buffer, bool broken) override {
    const Wire::Transfer got = broken          ? Wire::Transfer{.broken = true}
                               : wants_input() ? wire_->Receive(buffer)
                                               : Wire::Transfer();
    if (got.broken) return Close();
    if (!closing_) input_.append(buffer.data(), got.bytes);
    server_.Schedule(*this);
    hung_up_ |= got.ended;
    if (got.ended && id_ != 0) server_.handler_->OnHangUp(id_);
  }

  // Tells epoll what it waits for. False if that fails.
  bool Watch(int operation) {
    epoll_event event{.data = {static_cast<HttpConnection*>(this)}};
    if (wants_input()) event.events |= EPOLLIN;
    if (!output_.empty() || wire_->receive_needs_room()) event.events |= EPOLLOUT;
    const uint32_t events = event.events;
    return std::exchange(watched_, events) == events ||
           ::epoll_ctl(server_.poller_.native_handle(), operation, wire_->fd(), &event) == 0;
  }

  void Respond(const HttpResponse& response) override {
    id_ = 0;
    server_.Schedule(*this);
    server_.Touch(*this);
    const bool json = response.content_type.empty();
    if (response.status == 200 && json && !closing_ && !old_http_) {
      output_ += "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: "sv;
    } else {
      output_ += Head(response);
    }
    const fmt::format_int length(response.body.size() + (json ? 1 : 0));
    output_.append(length.data(), length.size()).append("\r\n\r\n"sv);
    if (head_only_) return;
    output_ += response.body;
    if (json) output_ += '\n';
  }

  void Close() override {
    if (!wire_) return;
    server_.Schedule(*this);  // Which keeps it alive until the end of the turn.
    wire_.reset();
    EndRequest();
    server_.connections_.erase(place);
    if (server_.awaiting_.erase(id_) > 0) server_.handler_->OnHangUp(id_);
  }

  bool awaits_response() const override { return id_ != 0; }

  std::chrono::seconds budget() const override {
    if (parser_ || !output_.empty()) return 30s;
    return closing_ ? 5s : 300s;
  }

 private:
  // Up to the value of Content-Length.
  std::string Head(const HttpResponse& response) const {
    const std::string_view reason =
        http::obsolete_reason(static_cast<http::status>(response.status));
    std::string head = fmt::format("HTTP/1.1 {} {}", response.status, reason);
    if (response.status == 401) head += "\r\nWWW-Authenticate: Bearer";
    if (response.status == 405) head += "\r\nAllow: POST";
    if (closing_ || old_http_)
      head += closing_ ? "\r\nConnection: close" : "\r\nConnection: keep-alive";
    const bool json = response.content_type.empty();
    return fmt::format("{}{}\r\nContent-Type: {}\r\nContent-Length: ", head,
                       json ? "" : kBrowserHeaders,
                       json ? "application/json" : response.content_type);
  }

  bool wants_input() const { return !hung_up_ && input_.size() <= kMaxUnparsedBytes; }
  bool is_idle() const { return wire_ && id_ == 0 && output_.empty(); }

  void Advance() override {
    while (is_idle() && !closing_ && !input_.empty() && Parse()) {
    }
    if (!is_idle()) return;
    if (hung_up_) return Close();
    if (closing_) {
      // Closing with unread input would reset the connection, and the response with it.
      wire_->EndSending();
      Reset(input_);
    }
  }

  // Returns whether it got any further.
  bool Parse() {
    if (!parser_) {
      parser_.emplace(request_);
      head_only_ = false;
      server_.Touch(*this);
    }
    RequestParser& parser = *parser_;
    const bool had_header = parser.is_header_done();
    error_code error;
    const size_t used = parser.put(asio::buffer(input_), error);
    input_.erase(0, used);
    server_.body_bytes_ += request_.body.size() - counted_bytes_;
    counted_bytes_ = request_.body.size();

    if (error == http::error::header_limit ||
        (error == http::error::need_more && input_.size() > kMaxUnparsedBytes)) {
      return Refuse(
          kTooLarge(fmt::format("the headers are over the limit of {} bytes", kMaxHeaderBytes)));
    }
    if (error && error != http::error::need_more)
      return Refuse(kBadRequest("bad HTTP: " + error.message()));
    if (!parser.is_header_done()) return false;
    if (!had_header) {
      head_only_ = request_.method == "HEAD"sv;
      const StatusOr<size_t> limit = server_.handler_->Admit(request_);
      if (!limit.ok()) return Refuse(limit.status());
      max_body_bytes_ = *limit;
      parser.eager(true);
    }
    if (std::max<uint64_t>(parser.content_length().value_or(0), counted_bytes_) > max_body_bytes_) {
      return Refuse(
          kTooLarge(fmt::format("the body is over the limit of {} bytes", max_body_bytes_)));
    }
    if (counted_bytes_ > kSmallBytes && server_.body_bytes_ > kMaxBodyBytesInAll) {
      return Refuse(kUnavailable("too many large requests at once"));
    }
    if (parser.is_done()) {
      Dispatch(parser);
    } else if (std::exchange(parser.expects_continue, false)) {
      output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    }
    return used > 0;
  }

  void Dispatch(const RequestParser& parser) {
    closing_ = !parser.keep_alive();
    old_http_ = parser.is_http_1_0;
    id_ = ++server_.last_id_;
    server_.awaiting_.emplace(id_, this);
    server_.handler_->OnRequest(id_, request_, server_.now_);
    EndRequest();
    if (id_ != 0 && hung_up_) server_.handler_->OnHangUp(id_);
  }

  bool Refuse(const Status& error) {
    EndRequest();
    closing_ = true;
    Respond(ErrorResponse(error));
    return false;
  }

  void EndRequest() {
    parser_.reset();
    server_.body_bytes_ -= std::exchange(counted_bytes_, 0);
    request_.host.clear();
    request_.origin.reset();
    request_.authorization.clear();
    Reset(request_.body);
    if (input_.empty()) Reset(input_);
  }

  void Send() override {
    while (wire_ && sent_ < output_.size()) {
      const Wire::Transfer put = wire_->Send(std::string_view(output_).substr(sent_));
      if (put.broken || put.ended) return Close();
      if (put.bytes == 0) break;
      sent_ += put.bytes;
      if (sent_ < output_.size()) continue;
      sent_ = 0;
      Reset(output_);
      if (!input_.empty() || hung_up_ || closing_) server_.Schedule(*this);
    }
    if (wire_ && !Watch(EPOLL_CTL_MOD)) Close();
  }

  HttpServer& server_;
  std::optional<Wire> wire_;  // Until it is closed.
  uint32_t watched_ = 0;
  size_t sent_ = 0;  // Of the output.
  std::string input_;
  std::string output_;
  HttpRequest request_;
  std::optional<RequestParser> parser_;
  size_t max_body_bytes_ = 0;
  size_t counted_bytes_ = 0;
  RequestId id_ = 0;  // Of the request that is with the handler.
  bool hung_up_ = false;
  bool closing_ = false;  // The current response is the last.
  bool head_only_ = false;
  bool old_http_ = false;
};

void HttpServer::Open(Descriptor socket) {
  const auto peer = std::make_shared<Peer>(
      *this, Wire(std::move(socket), tls_ ? tls_->native_handle() : nullptr));
  if (!peer->Watch(EPOLL_CTL_ADD)) return;
  peer->place = connections_.insert(connections_.end(), peer);
  Touch(*peer);
}

}  // namespace riomaster
