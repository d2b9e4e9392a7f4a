#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <span>
#include <string_view>

#include "base/descriptor.h"

namespace riomaster {

// The server's end of a non-blocking socket, with or without TLS.
class Wire {
 public:
  struct Transfer {
    size_t bytes = 0;  // 0 if it would block.
    bool ended = false;
    bool broken = false;
  };

  // `tls` is null for plain bytes.
  Wire(Descriptor socket, SSL_CTX* tls);

  int fd() const { return socket_.get(); }
  // `buffer` must hold 16 KiB, a whole TLS record, so that nothing stays behind unseen by epoll.
  Transfer Receive(std::span<char> buffer);
  Transfer Send(std::string_view bytes);
  // Whether Receive() must be called again when the socket can be written.
  bool receive_needs_room() const { return tls_ && SSL_want_write(tls_.get()); }
  void EndSending();

 private:
  Transfer OfTls(int result) const;

  Descriptor socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
};

}  // namespace riomaster
