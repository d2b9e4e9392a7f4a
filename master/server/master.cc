// The process: it listens, indexes, stands by or leads, and stops.

#include "master/server/master.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <boost/asio/ip/host_name.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <filesystem>

#include "base/text.h"
#include "master/core/status_view.h"
#include "master/server/console.h"
#include "master/server/guard.h"
#include "master/server/leader.h"
#include "master/server/pages.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Duration kTick = 20ms;
constexpr Duration kCampaignInterval = 100ms;
// How often a master that stands by looks for datasets that trainers have defined.
constexpr Duration kPeekInterval = 5s;

StatusOr<asio::ip::address> ResolveHost(asio::io_context& io, const std::string& host) {
  error_code error;
  const auto found = asio::ip::tcp::resolver(io).resolve(host, "0", error);
  if (error || host.empty())
    return absl::InvalidArgumentError(fmt::format("--host: cannot resolve \"{}\"", host));
  const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  return (v4 == found.end() ? found.begin() : v4)->endpoint().address();
}

class Master final : public HttpHandler {
 public:
  Master(MasterOptions options, std::unique_ptr<Store> store)
      : options_(std::move(options)),
        console_(options_.progress_interval),
        store_(std::move(store)) {}
  ~Master() override {
    loading_.interrupted = true;
    indexer_.join();
    writer_.join();
  }

  Status Run() {
    RIO_ASSIGN_OR_RETURN(address_, ResolveHost(io_, options_.host));
    if (!address_.is_loopback() && options_.token.empty() && !options_.no_auth) {
      return absl::InvalidArgumentError(
          fmt::format("--host {} lets other machines in: give --token_file, or --no_auth if all of "
                      "them are trusted",
                      options_.host));
    }
    guard_ = Guard(options_.token, address_.is_loopback());
    if (options_.etcd) {
      RIO_ASSIGN_OR_RETURN(election_, Election::Create(*options_.etcd, [this] {
                             return loading_.interrupted.load();
                           }));
    }
    RIO_RETURN_IF_ERROR(server_.Listen({address_, options_.port}, options_.tls));
    advertise_ = options_.advertise.empty()
                     ? UrlOf(address_.is_unspecified() ? asio::ip::host_name() : options_.host)
                     : options_.advertise;
    signals_.async_wait([this](const error_code& /*error*/, int /*signal*/) { Stop(); });
    TryToLead();
    Tick();
    io_.run();
    return result_;
  }

 private:
  struct Attempt {
    std::shared_ptr<Store> store;
    std::optional<Startup> startup;  // Set if this master is to lead.
    std::string leader;
    Status outage;
  };

  std::string UrlOf(const std::string& host) const {
    return Url{!options_.tls.cert.empty(), host, std::to_string(server_.port())}.text();
  }

  // On the writer's thread, which has nothing else to do until this master leads.
  void TryToLead() {
    next_attempt_.reset();
    asio::post(writer_, [this, store = std::exchange(store_, nullptr)]() mutable {
      asio::post(io_, [this, attempt = Campaign(std::move(store))] {
        if (const Status status = attempt.ok() ? Take(*attempt) : attempt.status(); !status.ok())
          Exit(status);
      });
    });
  }

  StatusOr<Attempt> Campaign(std::shared_ptr<Store> store) {
    RIO_RETURN_IF_ERROR(catalog_.IndexFlagDatasets());
    Attempt attempt{std::move(store)};
    Status status = [&]() -> Status {
      if (election_) {
        RIO_ASSIGN_OR_RETURN(Election::Outcome outcome, election_->Campaign(advertise_));
        attempt = {.store = std::move(outcome.term), .leader = outcome.leader};
        if (!attempt.store) return Prepare();
      }
      RIO_ASSIGN_OR_RETURN(const std::string stored, attempt.store ? attempt.store->Load() : "");
      RIO_ASSIGN_OR_RETURN(attempt.startup, catalog_.Attach(stored));
      return {};
    }();
    if (election_ && absl::IsUnavailable(status)) return Attempt{.outage = status};
    if (!status.ok()) return status;
    return attempt;
  }

  // A master that could not take over should say so now, and not when it is needed.
  Status Prepare() {
    if (peeked_ && (options_.data_root.empty() || Clock::now() - *peeked_ < kPeekInterval))
      return {};
    RIO_ASSIGN_OR_RETURN(const std::string stored, election_->Peek());
    const Status fits = catalog_.Attach(stored).status();
    // Later on, the leader may be just about to drop a dataset whose files are gone.
    return std::exchange(peeked_, Clock::now()) ? Status() : fits;
  }

  Status Take(const Attempt& attempt) {
    store_ = attempt.store;
    if (attempt.startup) {
      const LeaderContext context{options_,
                                  io_,
                                  server_,
                                  writer_,
                                  indexer_,
                                  loading_,
                                  std::bind_front(&Master::StepDown, this),
                                  std::bind_front(&Console::Warn, &console_)};
      leader_ = std::make_shared<Leader>(context, store_, *attempt.startup);
      unfinished_at_ = Clock::now();
      if (const Status begun = leader_->Begin(*attempt.startup); !begun.ok()) {
        if (!election_) return begun;
        StepDown(begun);
      } else if (election_) {
        spdlog::info("this master leads job {}", Printable(options_.core.job_id));
        refusal_ = {};
      }
    } else {
      StandBy(attempt.outage.ok() ? "the leader is " + attempt.leader : Message(attempt.outage),
              attempt.leader, kCampaignInterval);
    }
    if (!std::exchange(serving_, true)) {
      server_.Start(*this);
      if (address_.is_loopback()) {
        spdlog::info(
            "only this machine can connect; to let others in, use --host 0.0.0.0 with --token_file "
            "FILE or --no_auth");
      }
      console_.Print("listening on " + UrlOf(address_.to_string()) + "\n");
    }
    return {};
  }

  void StandBy(const std::string& why, const std::string& leader, Duration pause) {
    ErrorDetail error{std::string(kNotLeader.code), "this master stands by: " + why};
    if (!leader.empty()) error.leader = leader;
    const HttpResponse refusal{kNotLeader.http_status, ToJson(ErrorReply{error})};
    if (std::exchange(refusal_, refusal).body != refusal.body) {
      spdlog::log(leader.empty() ? spdlog::level::warn : spdlog::level::info, "{}",
                  Printable(error.message));
    }
    next_attempt_ = Clock::now() + pause;
  }

  // Nobody knows what a failed write has stored, so the state in memory is worth nothing.
  void StepDown(const Status& why) {
    if (!election_ || stopping_) return Exit(why);
    Datasets indexed;
    for (const auto& [name, dataset] : leader_->core().state().datasets())
      indexed[name] = dataset.definition.data;
    leader_.reset();
    // The pause gives a healthier master the first chance.
    StandBy(Message(why), "", 3 * kCampaignInterval);
    // Ending the term takes a call to etcd, so the writer gets to drop it.
    asio::post(writer_, [this, indexed, term = std::exchange(store_, nullptr)] {
      catalog_.Remember(indexed);
    });
    server_.RespondToAll(refusal_);
  }

  bool Leads() {
    if (leader_ && store_ && !store_->HoldsLease())
      StepDown(absl::UnavailableError("its lease in etcd may have run out"));
    return leader_ != nullptr && !io_.stopped();
  }

  StatusOr<size_t> Admit(const HttpRequest& request) override {
    if (stopping_) return kUnavailable("the master is stopping");
    RIO_RETURN_IF_ERROR(guard_.Check(request));
    return Service::MaxBodyBytes(request);
  }

  void OnRequest(RequestId id, const HttpRequest& request, Time now) override {
    const bool leads = Leads();
    // These reveal nothing of the state, so they need not wait for a write.
    if (const std::optional<HttpResponse> page = FixedPage(request.path, leads))
      return server_.Respond(id, *page);
    leads ? leader_->OnRequest(id, request, now) : server_.Respond(id, refusal_);
  }

  void OnHangUp(RequestId id) override {
    if (leader_) leader_->OnHangUp(id);
  }

  void Tick() {
    const Time now = Clock::now();
    if (Leads()) {
      leader_->Tick(now);
      console_.ShowServing(leader_->core(), now);
      if (options_.exit_when_done && !stopping_ && EndIsDue(now)) {
        done_ = true;
        Stop();
      }
      if (stopping_ && leader_->all_stored()) Finish();
    } else if (!serving_) {
      console_.ShowIndexing(loading_, now);
    } else if (next_attempt_ && now >= *next_attempt_) {
      TryToLead();
    }
    timer_.expires_after(kTick);
    timer_.async_wait([this](const error_code& /*cancelled*/) { Tick(); });
  }

  // Trainers without names are not known, so they get a moment to hear that the job is over.
  bool EndIsDue(Time now) {
    if (!leader_->core().Done(now)) unfinished_at_ = now;
    return now - unfinished_at_ > 1s;
  }

  void Stop() {
    if (!leader_) return Exit({});
    stopping_ = true;
    server_.StopAccepting();
    leader_->DismissPolls();
  }

  void Finish() {
    const StatusReply status = JobStatus(leader_->core().state(), options_.core);
    server_.Flush();
    console_.ShowEnd(status);
    uint64_t lost = 0;
    for (const auto& [name, dataset] : status.datasets) lost += dataset.lost_records;
    Exit(done_ && lost > 0 ? absl::DataLossError(fmt::format("{} records were skipped", lost))
                           : Status());
  }

  void Exit(const Status& status) {
    result_ = status;
    io_.stop();
  }

  const MasterOptions options_;
  Console console_;
  LoadProgress loading_;
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  asio::steady_timer timer_{io_};
  HttpServer server_{io_};
  asio::ip::address address_;
  std::string advertise_;
  Guard guard_{"", true};
  asio::thread_pool writer_{1};
  asio::thread_pool indexer_{1};

  // These three belong to the writer's thread.
  std::unique_ptr<Election> election_;
  Catalog catalog_{options_, loading_};
  std::optional<Time> peeked_;

  std::shared_ptr<Store> store_;
  std::shared_ptr<Leader> leader_;
  HttpResponse refusal_;  // What a master that stands by answers.
  std::optional<Time> next_attempt_;
  bool serving_ = false;
  bool stopping_ = false;
  bool done_ = false;
  Time unfinished_at_;
  Status result_;
};

}  // namespace

Status RunMaster(MasterOptions options, std::unique_ptr<Store> store) {
  if (!options.data_root.empty()) {
    std::error_code error;
    const std::filesystem::path root = std::filesystem::canonical(options.data_root, error);
    if (error || !is_directory(root))
      return absl::InvalidArgumentError("--data_root: there is no folder " + options.data_root);
    options.data_root = root;
  }
  if (options.exit_when_done && !options.core.passes) options.core.passes = 1;
  options.load.warn = [](const std::string& text) { spdlog::warn("{}", Printable(text)); };
  return Master(std::move(options), std::move(store)).Run();
}

}  // namespace riomaster
