// What the master is held against.
//
//   bench_baseline floor PORT REPLY   a server that answers each read with the same bytes
//   bench_baseline headers FILE...    indexes paddle files with one read call per header

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <array>
#include <iostream>
#include <span>
#include <vector>

#include "base/descriptor.h"
#include "base/endian.h"

namespace {

// In turns, as the master: it reads once from each peer that is ready, and then writes to all.
void ServeFloor(uint16_t port, const std::string& body) {
  const std::string reply =
      "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: " +
      std::to_string(body.size()) + "\r\n\r\n" + body;
  const int poller = ::epoll_create1(0);
  const auto watch = [&](int fd) {
    const int yes = 1;
    epoll_event event{EPOLLIN, {.fd = fd}};
    RIO_CHECK(::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0 &&
              ::epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0);
  };
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  RIO_CHECK(::bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
            ::listen(listener, SOMAXCONN) == 0);
  watch(listener);
  std::array<epoll_event, 64> events;
  std::array<char, 2048> request;
  for (std::vector<int> asking;; asking.clear()) {
    const int count = ::epoll_wait(poller, events.data(), events.size(), -1);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const int fd = event.data.fd;
      if (fd == listener) {
        watch(::accept(listener, nullptr, nullptr));
      } else if (::recv(fd, request.data(), request.size(), MSG_DONTWAIT) > 0) {
        asking.push_back(fd);
      } else {
        ::close(fd);
      }
    }
    for (const int fd : asking) ::send(fd, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}

void WalkHeaders(std::span<const std::string> paths) {
  std::vector<off_t> offsets;
  for (const std::string& path : paths) {
    const riomaster::Descriptor file(::open(path.c_str(), O_RDONLY));
    std::array<char, 20> header;
    for (off_t at = 0; ::pread(file.get(), header.data(), header.size(), at) > 0;
         at += 20 + riomaster::Load32(&header[12])) {
      offsets.push_back(at);
    }
  }
  std::cout << offsets.size() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.at(0) == "floor") {
    ServeFloor(std::stoi(arguments.at(1)), arguments.at(2));
  } else {
    WalkHeaders(std::span(arguments).subspan(1));
  }
}
