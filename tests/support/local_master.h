#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <future>

#include "master/server/master.h"
#include "riomaster/client.h"
#include "riomaster/writer.h"
#include "tests/support/testing.h"

namespace riomaster {

// The real server on a thread of the test, with the records "0", "1" and so on in chunks of ten.
class LocalMaster {
 public:
  LocalMaster(int records, MasterOptions options, std::unique_ptr<Store> store) {
    recordio::Writer writer =
        recordio::Writer::Create(folder_ / "a.rio", {.chunk_records = 10}).value();
    for (int i = 0; i < records; ++i) RIO_CHECK(writer.Write(std::to_string(i)).ok());
    RIO_CHECK(writer.Close().ok());
    options.port = FreePort();
    options.training_dataset = {folder_ / "a.rio"};
    url_ = "127.0.0.1:" + std::to_string(options.port);
    result_ = std::async(std::launch::async, RunMaster, std::move(options), std::move(store));
    RIO_CHECK(Client::Create({.master = url_})->Call(StatusRequest()).ok());
  }

  const std::string& url() const { return url_; }
  // Waits for it to end by itself.
  Status result() { return result_.get(); }

 private:
  static uint16_t FreePort() {
    const Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    RIO_CHECK(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
    RIO_CHECK(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
    return ntohs(address.sin_port);
  }

  TemporaryFolder folder_;
  std::string url_;
  std::future<Status> result_;
};

}  // namespace riomaster
