#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster::bench {

// How one trainer talks to one kind of server. Each round trip ends the tasks that it holds and
// takes new ones.
class Dialect {
 public:
  virtual ~Dialect() = default;
  virtual void Ask(std::string& out) = 0;
  virtual void Heartbeat(std::string& out) { Ask(out); }
  struct Reply {
    uint64_t tasks = 0;
    bool error = false;
  };
  // Empty until `in` holds the whole reply.
  virtual std::optional<Reply> Parse(std::string_view in) = 0;
};

// `kind` is master, redis, beanstalkd, or etcd for plain puts. Null for any other.
std::unique_ptr<Dialect> NewDialect(std::string_view kind, uint64_t trainer, uint64_t max_tasks);

}  // namespace riomaster::bench
