#pragma once

#include <absl/container/flat_hash_map.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "base/descriptor.h"
#include "io/http/http_client.h"
#include "master/core/trainers/deadlines.h"
#include "master/server/http.h"

namespace boost::asio::ssl {
class context;
}

namespace riomaster {

// One peer, as the server sees it.
class HttpConnection {
 public:
  virtual ~HttpConnection() = default;
  virtual void Respond(const HttpResponse& response) = 0;
  // The three parts of a turn. `broken` is epoll's word that nothing more can be done.
  virtual void Receive(std::span<char> buffer, bool broken) = 0;
  virtual void Advance() = 0;
  virtual void Send() = 0;
  virtual void Close() = 0;
  // Whether its request is with the handler.
  virtual bool awaits_response() const = 0;
  // How long it may stay as it is.
  virtual std::chrono::seconds budget() const = 0;

  Time since;  // Of the last request or response, or their start.
  std::list<std::shared_ptr<HttpConnection>>::iterator place;
  bool scheduled = false;
};

// HTTP/1.1 with keep-alive, on the thread of one io_context. It works in turns: it reads from all
// peers that are ready, handles their requests, and then writes. Handling a request right between
// two system calls takes twice as long, with the caches cold. Peers are watched by an epoll set of
// their own, since Asio would make a second, fruitless read for each request.
class HttpServer {
 public:
  explicit HttpServer(boost::asio::io_context& io);

  // Peers can connect from here on, and are served from Start() on.
  // With a certificate in `tls`, it speaks only TLS.
  Status Listen(const boost::asio::ip::tcp::endpoint& endpoint, const TlsFiles& tls);
  void Start(HttpHandler& handler);
  void StopAccepting();
  uint16_t port() const { return acceptor_.local_endpoint().port(); }

  // Does nothing if the peer has gone. It never calls the handler back.
  void Respond(RequestId id, const HttpResponse& response);
  void RespondToAll(const HttpResponse& response);
  // Sends responses now, instead of at the end of the turn.
  void Flush();

 private:
  friend class Peer;

  void Accept();
  void AcceptLater();
  bool EvictOne();
  void Sweep();
  void Open(Descriptor socket);
  void Poll();
  void TakeTurn();
  void Touch(HttpConnection& connection);
  void Schedule(HttpConnection& connection);

  boost::asio::io_context& io_;
  boost::asio::ip::tcp::acceptor acceptor_;
  boost::asio::posix::stream_descriptor poller_;
  boost::asio::steady_timer accept_timer_;
  boost::asio::steady_timer sweep_timer_;
  std::shared_ptr<boost::asio::ssl::context> tls_;
  HttpHandler* handler_ = nullptr;
  size_t max_connections_;
  size_t body_bytes_ = 0;  // Of all requests that are being read.
  RequestId last_id_ = 0;
  std::list<std::shared_ptr<HttpConnection>> connections_;  // Longest untouched first.
  absl::flat_hash_map<RequestId, HttpConnection*> awaiting_;
  std::vector<std::shared_ptr<HttpConnection>> turn_;
  bool turn_is_coming_ = false;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} << 10);
  Time now_;  // About. It is read once in each turn.
};

}  // namespace riomaster
