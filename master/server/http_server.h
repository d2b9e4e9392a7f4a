#pragma once

#include <absl/container/flat_hash_map.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <deque>
#include <list>
#include <memory>

#include "master/core/deadlines.h"
#include "master/net/http_client.h"
#include "master/server/http.h"

namespace boost::asio::ssl {
class context;
}

namespace riomaster {

// A concrete executor spares each operation the default one's indirection.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// One peer, as the server sees it.
class HttpConnection {
 public:
  virtual ~HttpConnection() = default;
  virtual void Respond(const HttpResponse& response) = 0;
  // The two halves of a turn: handling what has come in, and sending what is to go out.
  virtual void Advance() = 0;
  virtual void Send() = 0;
  virtual void Close() = 0;
  // Whether its request is with the handler.
  virtual bool awaits_response() const = 0;
  // How long it may stay as it is.
  virtual std::chrono::seconds patience() const = 0;

  Time since;  // Of the last request or response, or their start.
  std::list<std::shared_ptr<HttpConnection>>::iterator place;
  bool scheduled = false;
};

// HTTP/1.1 with keep-alive, on the thread of one io_context. It works in turns: it reads from all
// peers that are ready, handles their requests, and then writes. Handling a request right between
// two system calls takes twice as long, with the caches cold.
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
  void Open(Socket socket);
  void Touch(HttpConnection& connection);
  void Schedule(HttpConnection& connection);

  boost::asio::io_context& io_;
  boost::asio::ip::tcp::acceptor acceptor_;
  boost::asio::steady_timer accept_timer_;
  boost::asio::steady_timer sweep_timer_;
  std::shared_ptr<boost::asio::ssl::context> tls_;
  HttpHandler* handler_ = nullptr;
  size_t max_connections_;
  size_t body_bytes_ = 0;  // Of all requests that are being read.
  RequestId last_id_ = 0;
  std::list<std::shared_ptr<HttpConnection>> connections_;  // Longest untouched first.
  absl::flat_hash_map<RequestId, HttpConnection*> awaiting_;
  std::deque<std::shared_ptr<HttpConnection>> turn_;
  Time now_;  // About. It is read once in each turn.
};

}  // namespace riomaster
