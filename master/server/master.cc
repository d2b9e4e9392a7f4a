// The event loop, and the two threads that keep writes and indexing off it.

#include "master/server/master.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <filesystem>

#include "base/random.h"
#include "base/text.h"
#include "master/server/console.h"
#include "master/server/guard.h"
#include "master/server/http_server.h"
#include "master/server/service.h"
#include "master/server/startup.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Duration kTick = 20ms;
// If the process or a write stalls for this long, trainers are not to blame for their silence.
constexpr Duration kOutage = 1s;
constexpr size_t kMaxQueuedLoads = 4096;

StatusOr<asio::ip::address> ResolveHost(asio::io_context& io, const std::string& host) {
  error_code error;
  const auto found = asio::ip::tcp::resolver(io).resolve(host, "0", error);
  if (error || host.empty()) {
    return absl::InvalidArgumentError(fmt::format("--host: cannot resolve \"{}\"", host));
  }
  const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  return (v4 == found.end() ? found.begin() : v4)->endpoint().address();
}

class Master final : public HttpHandler {
 public:
  Master(MasterOptions options, std::unique_ptr<Store> store)
      : options_(std::move(options)),
        store_(std::move(store)),
        console_(options_.progress_interval) {}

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
    RIO_RETURN_IF_ERROR(server_.Listen({address_, options_.port}));
    signals_.async_wait([this](const error_code& /*error*/, int /*signal*/) { Stop(); });
    asio::post(indexer_, [this] {
      asio::post(io_, [this, startup = Prepare(options_, store_.get(), loading_)] {
        if (const Status status = startup.ok() ? Serve(*startup) : startup.status(); !status.ok())
          Exit(status);
      });
    });
    Tick();
    io_.run();
    return result_;
  }

 private:
  // What exists once the datasets are indexed.
  struct Job {
    Job(const CoreOptions& options, const Startup& startup, Service::LoadDataset load)
        : core(options, startup.history, Clock::now()),
          committer(core, startup.stored_bytes),
          service(core, committer, std::move(load)) {}
    Core core;
    Committer<Outgoing> committer;
    Service service;
  };

  Status Serve(const Startup& startup) {
    CoreOptions core = options_.core;
    core.keep_changes = store_ != nullptr;
    core.lease_seed = RandomBits() >> 1;
    auto job = std::make_unique<Job>(
        core, startup,
        [this](RequestId id, const SetDatasetRequest& request) { return Load(id, request); });
    for (const auto& [name, data] : startup.new_datasets) {
      RIO_RETURN_IF_ERROR(job->core.AddDataset(name, data, /*from_flag=*/true));
    }
    if (job->committer.write_due()) {
      RIO_RETURN_IF_ERROR(WriteTo(*store_, job->committer.StartWrite()));
      job->committer.WriteDone();
    }
    job_ = std::move(job);
    last_tick_ = Clock::now();
    server_.Start(*this);
    if (address_.is_loopback()) {
      spdlog::info(
          "only this machine can connect; to let others in, use --host 0.0.0.0 with --token_file "
          "FILE or --no_auth");
    }
    const std::string host =
        address_.is_v6() ? "[" + address_.to_string() + "]" : address_.to_string();
    console_.Print(fmt::format("listening on http://{}:{}\n", host, server_.port()));
    return {};
  }

  StatusOr<size_t> Admit(const HttpRequest& request) override {
    if (stopping_) return kUnavailable("the master is stopping");
    RIO_RETURN_IF_ERROR(guard_.Check(request));
    return Service::MaxBodyBytes(request);
  }

  void OnRequest(RequestId id, const HttpRequest& request) override {
    job_->service.Handle(id, request, Clock::now());
    Flush();
  }

  void OnHangUp(RequestId id) override {
    job_->core.DismissPoll(id);
    Flush();
  }

  // Sends what may leave, and sees to the next write.
  void Flush() {
    job_->service.SubmitAnswers();
    for (const Outgoing& reply : job_->committer.ready()) server_.Respond(reply.id, reply.response);
    job_->committer.ready().clear();
    // Behind the requests that have already arrived, so that they share the write.
    if (job_->committer.write_due() && !std::exchange(write_posted_, true))
      asio::post(io_, [this] { Write(); });
    if (stopping_ && !write_posted_ && !job_->committer.writing()) Finish();
  }

  void Write() {
    write_posted_ = false;
    write_started_ = Clock::now();
    asio::post(writer_, [this, write = job_->committer.StartWrite()] {
      asio::post(io_, [this, status = WriteTo(*store_, write)] {
        if (!status.ok()) return Exit(status);
        job_->committer.WriteDone();
        Flush();
      });
    });
  }

  Status Load(RequestId id, const SetDatasetRequest& request) {
    if (options_.data_root.empty())
      return kForbidden("SetDataset needs a master that was started with --data_root");
    if (queued_loads_ == kMaxQueuedLoads) return kUnavailable("too many SetDataset calls at once");
    ++queued_loads_;
    asio::post(indexer_, [this, id, request] {
      asio::post(io_, [this, id, name = request.name,
                       data = LoadUnderRoot(request.globs, options_, loading_)] {
        --queued_loads_;
        job_->service.DatasetLoaded(id, name, data);
        Flush();
      });
    });
    return {};
  }

  void Tick() {
    const Time now = Clock::now();
    if (job_) {
      Core& core = job_->core;
      if (now - last_tick_ > kOutage ||
          (job_->committer.writing() && now - write_started_ > kOutage)) {
        core.RenewDeadlines(now);
      }
      core.Tick(now);
      console_.ShowServing(core, now);
      if (options_.exit_when_done && !stopping_ && EndIsDue(now)) {
        done_ = true;
        Stop();
      }
      Flush();
    } else {
      console_.ShowIndexing(loading_, now);
    }
    last_tick_ = now;
    timer_.expires_after(kTick);
    timer_.async_wait([this](const error_code& /*cancelled*/) { Tick(); });
  }

  // Trainers without names are not known, so they get a moment to hear that the job is over.
  bool EndIsDue(Time now) {
    if (!job_->core.Done(now)) unfinished_at_ = now;
    return now - std::max(unfinished_at_, started_) > 1s;
  }

  void Stop() {
    if (!job_) return Exit({});
    stopping_ = true;
    server_.StopAccepting();
    job_->core.DismissPolls();
    Flush();
  }

  void Finish() {
    if (io_.stopped()) return;
    const StatusReply status = *job_->core.Handle(StatusRequest(), Clock::now());
    console_.ShowEnd(job_->core, status);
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
  std::unique_ptr<Store> store_;
  Console console_;
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  asio::steady_timer timer_{io_};
  HttpServer server_{io_};
  asio::ip::address address_;
  Guard guard_{"", true};
  LoadProgress loading_;
  std::unique_ptr<Job> job_;
  asio::thread_pool writer_{1};
  asio::thread_pool indexer_{1};

  size_t queued_loads_ = 0;
  bool write_posted_ = false;
  bool stopping_ = false;
  bool done_ = false;
  Time started_ = Clock::now();
  Time last_tick_;
  Time write_started_;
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
  return Master(std::move(options), std::move(store)).Run();
}

}  // namespace riomaster
