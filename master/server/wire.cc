#include "master/server/wire.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace riomaster {
namespace {

Wire::Transfer OfSocket(ssize_t result) {
  if (result < 0) return {.broken = errno != EAGAIN && errno != EINTR};
  return {.bytes = static_cast<size_t>(result), .ended = result == 0};
}

}  // namespace

Wire::Wire(Descriptor socket, SSL_CTX* tls)
    : socket_(std::move(socket)), tls_(tls == nullptr ? nullptr : SSL_new(tls), SSL_free) {
  const int yes = 1;
  ::setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (tls == nullptr) return;
  RIO_CHECK(tls_ && SSL_set_fd(tls_.get(), fd()) == 1);
  SSL_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_set_accept_state(tls_.get());
}

Wire::Transfer Wire::OfTls(int result) const {
  if (result > 0) return {.bytes = static_cast<size_t>(result)};
  const int error = SSL_get_error(tls_.get(), result);
  ERR_clear_error();
  if (error == SSL_ERROR_ZERO_RETURN) return {.ended = true};
  return {.broken = error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE};
}

Wire::Transfer Wire::Receive(std::span<char> buffer) {
  if (tls_) return OfTls(SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size())));
  return OfSocket(::recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT));
}

Wire::Transfer Wire::Send(std::string_view bytes) {
  if (tls_)
    return OfTls(SSL_write(tls_.get(), bytes.data(),
                           static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX))));
  return OfSocket(::send(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

void Wire::EndSending() {
  if (tls_ && SSL_shutdown(tls_.get()) < 0) ERR_clear_error();
  ::shutdown(fd(), SHUT_WR);
}

}  // namespace riomaster
