#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "io/http/http_client.h"
#include "master/store/store.h"

namespace riomaster {

struct EtcdOptions {
  std::vector<Url> endpoints;
  std::string job_id;
  std::chrono::seconds ttl{5};
  TlsFiles tls;
  std::string user;  // Or empty, if etcd has no authentication.
  std::string password;
};

class EtcdGateway;

// The choice of a job's leader, and the way to its state. For one thread at a time. An Unavailable
// error may pass; any other needs an operator.
class Election {
 public:
  // `stop` cuts calls short, apart from the one that gives up a lease.
  static StatusOr<std::unique_ptr<Election>> Create(const EtcdOptions& options, Interrupted stop);

  struct Outcome {
    // If this master has won: a store that only it can write, as long as HoldsLease() says so. It
    // keeps the lease alive, and its destructor hands over to the next master.
    std::unique_ptr<Store> term;
    std::string leader;  // Otherwise, the address that the leader advertises, if there is one.
  };
  StatusOr<Outcome> Campaign(const std::string& advertise);

  // What the leader has stored so far.
  StatusOr<std::string> Peek();

 private:
  Election(const EtcdOptions& options, std::shared_ptr<EtcdGateway> gateway, Interrupted stop);

  std::chrono::seconds ttl_;
  std::string prefix_;
  std::shared_ptr<EtcdGateway> gateway_;
  Interrupted stop_;
  std::string lease_;  // The last that this master was granted.
};

}  // namespace riomaster
