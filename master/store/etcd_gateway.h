#pragma once

#include <atomic>
#include <boost/json/value.hpp>
#include <mutex>

#include "master/store/etcd.h"

namespace riomaster {

// Gateways up to 3.4.16 pass on replies of at most 4 MiB.
inline constexpr absl::StatusCode kReplyTooLarge = absl::StatusCode::kAborted;

// Calls to an etcd cluster through its HTTP/JSON gateway. Thread-safe.
class EtcdGateway {
 public:
  EtcdGateway(EtcdOptions options, std::unique_ptr<HttpClient> http)
      : options_(std::move(options)), http_(std::move(http)) {}

  // Tries each member once, so `request` must be safe to repeat. Errors are Unavailable,
  // ResourceExhausted if the quota is full, NotFound for an unknown lease, OutOfRange for a
  // compacted revision, kReplyTooLarge, or need an operator.
  StatusOr<boost::json::value> Call(std::string_view path, const boost::json::value& request,
                                    std::chrono::milliseconds timeout,
                                    const Interrupted& interrupted);

 private:
  StatusOr<boost::json::value> Authenticated(const Url& member, HttpPost post,
                                             const Interrupted& interrupted);
  StatusOr<boost::json::value> Post(const Url& member, const HttpPost& post,
                                    const Interrupted& interrupted);

  const EtcdOptions options_;
  const std::unique_ptr<HttpClient> http_;
  std::atomic<size_t> member_ = 0;  // The last that answered.
  std::mutex mutex_;
  std::string token_;
};

// The gateway leaves out what is false, zero or empty, and sends 64-bit integers as strings. So
// these take a JSON pointer, and give an empty or false value for whatever is missing.
std::string TextAt(const boost::json::value& reply, std::string_view pointer);
std::string BytesAt(const boost::json::value& reply, std::string_view pointer);
bool FlagAt(const boost::json::value& reply, std::string_view pointer);

std::string Base64(const std::string& bytes);
// A condition of a transaction. Revision "0" means that the key is absent.
boost::json::object CreatedAt(const std::string& key, const std::string& revision);
boost::json::object RangeOf(const std::string& key);

}  // namespace riomaster
