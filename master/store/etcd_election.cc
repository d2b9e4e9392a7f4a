#include <fmt/format.h>

#include <thread>

#include "master/store/etcd.h"
#include "master/store/etcd_log.h"

namespace riomaster {
namespace {

namespace json = boost::json;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Short enough to try the other members well within a lease.
milliseconds TimeoutFor(milliseconds ttl) { return std::clamp<milliseconds>(ttl / 5, 400ms, 2s); }

// Whatever may pass by itself, or by an operator's work on etcd alone, is Unavailable.
Status AsOutage(const Status& status) {
  if (absl::IsCancelled(status)) return absl::UnavailableError("etcd has not answered in time");
  const bool passes =
      absl::IsResourceExhausted(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  return passes ? absl::UnavailableError(Message(status)) : status;
}

class Term final : public Store {
 public:
  // The lease was asked for at `asked`, and holds the leader key that was created at `revision`.
  Term(std::shared_ptr<EtcdGateway> gateway, const std::string& prefix, milliseconds ttl,
       std::string lease, std::string revision, Clock::time_point asked, const Interrupted& stop)
      : gateway_(std::move(gateway)),
        ttl_(ttl),
        lease_(std::move(lease)),
        revision_(std::move(revision)),
        ends_(asked + ttl),
        log_(*gateway_, prefix, TimeoutFor(ttl),
             [this, stop] { return !HoldsLease() || !Check(stop).ok(); }),
        keeper_([this](const std::stop_token& done) { KeepAlive(done); }) {}

  ~Term() override {
    keeper_.request_stop();
    keeper_.join();
    gateway_->Call("/v3/lease/revoke", json::object{{"ID", lease_}}, 300ms, {}).IgnoreError();
  }

  bool HoldsLease() const override { return Clock::now() < ends_.load(); }
  StatusOr<std::string> Load() override {
    StatusOr<std::string> bytes = log_.Load();
    return bytes.ok() ? std::move(bytes) : AsOutage(bytes.status());
  }
  Status Append(std::string_view entry) override {
    return AsOutage(log_.Write(entry, false, revision_));
  }
  Status Replace(std::string_view snapshot) override {
    return AsOutage(log_.Write(snapshot, true, revision_));
  }

 private:
  void KeepAlive(const std::stop_token& done) {
    const Interrupted over = [&] { return done.stop_requested() || !HoldsLease(); };
    for (milliseconds pause = ttl_ / 8; Sleep(pause, over).ok();) {
      // etcd counts from when it gets the request, so this master's count never ends later.
      const Clock::time_point asked = Clock::now();
      const auto reply = gateway_->Call("/v3/lease/keepalive", json::object{{"ID", lease_}},
                                        TimeoutFor(ttl_), over);
      pause = reply.ok() ? ttl_ / 8 : 50ms;
      if (reply.ok()) ends_ = TextAt(*reply, "/result/TTL").empty() ? asked : asked + ttl_;
    }
  }

  const std::shared_ptr<EtcdGateway> gateway_;
  const milliseconds ttl_;
  const std::string lease_;
  const std::string revision_;
  std::atomic<Clock::time_point> ends_;
  EtcdLog log_;
  std::jthread keeper_;
};

// No job's prefix starts with another's.
std::string PrefixOf(const std::string& job_id) {
  std::string prefix = "/riomaster/";
  for (const char c : job_id) prefix += c == '/' ? "%2F" : c == '%' ? "%25" : std::string(1, c);
  return prefix + "/";
}

}  // namespace

Election::Election(const EtcdOptions& options, std::shared_ptr<EtcdGateway> gateway,
                   Interrupted stop)
    : ttl_(options.ttl),
      prefix_(PrefixOf(options.job_id)),
      gateway_(std::move(gateway)),
      stop_(std::move(stop)) {}

StatusOr<std::unique_ptr<Election>> Election::Create(const EtcdOptions& options, Interrupted stop) {
  RIO_ASSIGN_OR_RETURN(auto http, HttpClient::Create(options.endpoints, options.tls));
  return std::unique_ptr<Election>(new Election(
      options, std::make_shared<EtcdGateway>(options, std::move(http)), std::move(stop)));
}

StatusOr<Election::Outcome> Election::Campaign(const std::string& advertise) {
  const auto call = [&](std::string_view path,
                        const json::value& request) -> StatusOr<json::value> {
    StatusOr<json::value> reply = gateway_->Call(path, request, TimeoutFor(ttl_), stop_);
    return reply.ok() ? std::move(reply) : AsOutage(reply.status());
  };
  const std::string key = LeaderKey(prefix_);
  RIO_ASSIGN_OR_RETURN(const json::value seat,
                       call("/v3/kv/range", json::object{{"key", Base64(key)}}));
  if (const std::string holder = TextAt(seat, "/kvs/0/lease");
      !TextAt(seat, "/kvs/0/key").empty()) {
    if (holder.empty() || holder != lease_) return Outcome{.leader = BytesAt(seat, "/kvs/0/value")};
    // A term that this master gave up while etcd was out of reach.
    RIO_RETURN_IF_ERROR(call("/v3/lease/revoke", json::object{{"ID", lease_}}).status());
  }

  const Clock::time_point asked = Clock::now();
  RIO_ASSIGN_OR_RETURN(const json::value lease,
                       call("/v3/lease/grant", json::object{{"TTL", ttl_.count()}}));
  lease_ = TextAt(lease, "/ID");
  const json::object put{{"key", Base64(key)}, {"value", Base64(advertise)}, {"lease", lease_}};
  json::object claim;
  claim["compare"].emplace_array().push_back(CreatedAt(key, "0"));
  claim["success"].emplace_array().push_back(json::object{{"request_put", put}});
  RIO_ASSIGN_OR_RETURN(const json::value reply, call("/v3/kv/txn", claim));
  if (!FlagAt(reply, "/succeeded")) return Campaign(advertise);
  return Outcome{std::make_unique<Term>(gateway_, prefix_, ttl_, lease_,
                                        TextAt(reply, "/header/revision"), asked, stop_)};
}

StatusOr<std::string> Election::Peek() {
  const Interrupted give_up = [this, end = Clock::now() + ttl_] {
    return Clock::now() > end || !Check(stop_).ok();
  };
  StatusOr<std::string> bytes = EtcdLog(*gateway_, prefix_, TimeoutFor(ttl_), give_up).Load();
  return bytes.ok() ? std::move(bytes) : AsOutage(bytes.status());
}

}  // namespace riomaster
