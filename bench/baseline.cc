// What the master is held against.
//
//   bench_baseline floor PORT REPLY   an Asio server that answers each read with the same bytes
//   bench_baseline headers FILE...    indexes paddle files with one read call per header

#include <fcntl.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <iostream>
#include <list>
#include <span>

#include "base/descriptor.h"
#include "base/endian.h"

namespace {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

struct Echo {
  void Read() {
    socket.async_read_some(asio::buffer(request),
                           [this](boost::system::error_code error, size_t /*size*/) {
                             if (!error) socket.write_some(asio::buffer(reply), error);
                             if (!error) Read();
                           });
  }
  Socket socket;
  std::string_view reply;
  std::array<char, 2048> request;
};

void ServeFloor(uint16_t port, const std::string& body) {
  const std::string reply =
      "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: " +
      std::to_string(body.size()) + "\r\n\r\n" + body;
  asio::io_context io(1);
  asio::ip::tcp::acceptor acceptor(io, {asio::ip::address_v4::loopback(), port});
  std::list<Echo> peers;
  std::function<void()> accept = [&] {
    acceptor.async_accept(io, [&](const boost::system::error_code& /*error*/, Socket socket) {
      socket.set_option(asio::ip::tcp::no_delay(true));
      socket.non_blocking(true);
      peers.emplace_back(Echo{std::move(socket), reply}).Read();
      accept();
    });
  };
  accept();
  io.run();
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
