#pragma once

#include "master/store/etcd_gateway.h"

namespace riomaster {

// A job's snapshot and entries, as the numbered keys that docs/storage.md describes.
class EtcdLog {
 public:
  // Calls are tried again until `give_up` says so.
  EtcdLog(EtcdGateway& gateway, std::string prefix, std::chrono::milliseconds timeout,
          Interrupted give_up)
      : gateway_(gateway),
        prefix_(std::move(prefix)),
        timeout_(timeout),
        give_up_(std::move(give_up)) {}

  StatusOr<std::string> Load();
  // It takes effect only while the leader key is the one created at `leader_revision`.
  Status Write(std::string_view bytes, bool snapshot, const std::string& leader_revision);

 private:
  std::string KeyOf(uint64_t sequence) const;
  StatusOr<boost::json::value> CallWithRetry(std::string_view path,
                                             const boost::json::value& request);

  EtcdGateway& gateway_;
  std::string prefix_;
  std::chrono::milliseconds timeout_;
  Interrupted give_up_;
  uint64_t last_ = 0;
  bool has_snapshot_ = false;
};

inline std::string LeaderKey(const std::string& prefix) { return prefix + "leader"; }

}  // namespace riomaster
