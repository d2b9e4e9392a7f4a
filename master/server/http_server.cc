// Accepting, and keeping the number of connections within bounds.

#include "master/server/http_server.h"

#include <fmt/format.h>

#include <sys/epoll.h>
#include <sys/resource.h>
#include <boost/asio/post.hpp>

#include "io/http/tls_context.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kMaxPeersPerTurn = 64;

// Leaves descriptors for the store and for indexing.
size_t MaxConnections() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min<rlim_t>(64, limit.rlim_cur / 2);
}

}  // namespace

HttpServer::HttpServer(asio::io_context& io)
    : io_(io),
      acceptor_(io),
      poller_(io, ::epoll_create1(EPOLL_CLOEXEC)),
      accept_timer_(io),
      sweep_timer_(io),
      max_connections_(MaxConnections()) {}

Status HttpServer::Listen(const asio::ip::tcp::endpoint& endpoint, const TlsFiles& tls) {
  if (!tls.cert.empty() || !tls.key.empty()) {
    RIO_ASSIGN_OR_RETURN(auto context, MakeTlsContext(asio::ssl::context::tls_server, tls));
    tls_ = std::make_shared<asio::ssl::context>(std::move(context));
  }
  try {
    acceptor_.open(endpoint.protocol());
    acceptor_.set_option(asio::socket_base::reuse_address(true));
    acceptor_.bind(endpoint);
    acceptor_.listen(65535);
    return {};
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(fmt::format(
        "cannot listen on {} port {}: {}{}", endpoint.address().to_string(), endpoint.port(),
        error.code().message(),
        error.code() == asio::error::address_in_use ? "; choose another with --port" : ""));
  }
}

void HttpServer::Start(HttpHandler& handler) {
  handler_ = &handler;
  Accept();
  Poll();
  Sweep();
}

void HttpServer::StopAccepting() { acceptor_.close(); }

void HttpServer::Respond(RequestId id, const HttpResponse& response) {
  if (const auto entry = awaiting_.extract(id)) entry.mapped()->Respond(response);
}

void HttpServer::RespondToAll(const HttpResponse& response) {
  for (const auto& [id, connection] : std::exchange(awaiting_, {})) connection->Respond(response);
}

void HttpServer::Accept() {
  if (!acceptor_.is_open()) return;
  if (connections_.size() > max_connections_ && !EvictOne()) return AcceptLater();
  acceptor_.async_accept([this](boost::system::error_code error, asio::ip::tcp::socket socket) {
    if (error == asio::error::no_descriptors) EvictOne();
    if (!error) socket.non_blocking(true, error);
    if (error) return AcceptLater();
    now_ = Clock::now();
    Open(Descriptor(socket.release()));
    Accept();
  });
}

void HttpServer::AcceptLater() {
  accept_timer_.expires_after(10ms);
  accept_timer_.async_wait([this](const boost::system::error_code& /*cancelled*/) { Accept(); });
}

// Idle peers and long polls must not lock out a trainer that has something to report.
bool HttpServer::EvictOne() {
  const Clock::time_point now = Clock::now();
  HttpConnection* victim = nullptr;
  for (const auto& connection : connections_) {
    if (now - connection->since < 50ms) break;
    if (!connection->awaits_response()) {
      victim = connection.get();
      break;
    }
    if (victim == nullptr && now - connection->since > 2s) victim = connection.get();
  }
  if (victim != nullptr) victim->Close();
  return victim != nullptr;
}

// One timer for all is cheaper than one for each read.
void HttpServer::Sweep() {
  const Clock::time_point now = Clock::now();
  for (auto next = connections_.begin(); next != connections_.end();) {
    HttpConnection& connection = **next++;
    if (!connection.awaits_response() && now - connection.since > connection.budget())
      connection.Close();
  }
  sweep_timer_.expires_after(1s);
  sweep_timer_.async_wait([this](const boost::system::error_code& /*cancelled*/) { Sweep(); });
}

void HttpServer::Schedule(HttpConnection& connection) {
  if (std::exchange(connection.scheduled, true)) return;
  turn_.push_back(*connection.place);
  if (std::exchange(turn_is_coming_, true)) return;
  now_ = Clock::now();
  asio::post(io_, [this] { TakeTurn(); });
}

void HttpServer::Poll() {
  poller_.async_wait(asio::posix::descriptor_base::wait_read,
                     [this](const boost::system::error_code& /*cancelled*/) {
                       if (!std::exchange(turn_is_coming_, true)) TakeTurn();
                       Poll();
                     });
}

void HttpServer::TakeTurn() {
  std::array<epoll_event, kMaxPeersPerTurn> events;
  const int count = ::epoll_wait(poller_.native_handle(), events.data(), events.size(), 0);
  now_ = Clock::now();
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    static_cast<HttpConnection*>(event.data.ptr)
        ->Receive(buffer_, (event.events & (EPOLLERR | EPOLLHUP)) != 0);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): a request may add the peers whose polls it ends.
  for (size_t i = 0; i < turn_.size(); ++i) turn_[i]->Advance();
  turn_is_coming_ = false;
  Flush();
}

void HttpServer::Flush() {
  for (const auto& connection : std::exchange(turn_, {})) {
    connection->scheduled = false;
    connection->Send();
  }
}

void HttpServer::Touch(HttpConnection& connection) {
  connection.since = now_;
  connections_.splice(connections_.end(), connections_, connection.place);
}

}  // namespace riomaster
