#pragma once

// A trainer's way to the master.
//
//   RIO_ASSIGN_OR_RETURN(Client client, Client::Create({.master = "http://127.0.0.1:8080"}));
//   RIO_ASSIGN_OR_RETURN(Stream stream, client.Read());
//   while (true) {
//     RIO_ASSIGN_OR_RETURN(const Step step, stream.Next());
//     if (step == Step::kEnd) break;
//     Train(stream.record());
//   }

#include <memory>
#include <string>

#include "riomaster/errors.h"
#include "riomaster/json.h"
#include "riomaster/options.h"
#include "riomaster/stream.h"

namespace riomaster {

// One trainer. It heartbeats in the background from its first stream on. Thread-safe.
class Client {
 public:
  // Checks the options, and does not connect yet.
  static StatusOr<Client> Create(ClientOptions options);
  Client(Client&&) noexcept = default;
  // Calls Close(), and drops its error. A stream may outlive its client, and then only fails.
  ~Client();

  // The name that the master knows it by.
  const std::string& trainer() const;

  StatusOr<Stream> Read(const StreamOptions& options = {});

  // Any method, with retries. Errors of the protocol can be told apart by riomaster/errors.h. A
  // GetTask or Restore needs a request_id to be safe to retry.
  template <class Request>
  StatusOr<typename Request::Reply> Call(const Request& request) {
    RIO_ASSIGN_OR_RETURN(const std::string reply, CallJson(Request::kMethod, ToJson(request)));
    return FromJson<typename Request::Reply>(reply);
  }
  StatusOr<std::string> CallJson(std::string_view method, std::string_view request);
  std::string NewRequestId();

  // Starts the heartbeat if no stream has, and returns the latest reply to it, with the rank.
  StatusOr<HeartbeatReply> Join();

  // Reports what its streams have consumed, hands back the rest and leaves the job.
  Status Close();

 private:
  explicit Client(std::shared_ptr<Session> session) : session_(std::move(session)) {}
  std::shared_ptr<Session> session_;
};

}  // namespace riomaster
