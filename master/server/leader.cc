#include "master/server/leader.h"

#include <algorithm>
#include <boost/asio/post.hpp>

#include "base/random.h"
#include "master/core/checks.h"

namespace riomaster {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;

// If the process or a write stalls for this long, trainers are not to blame for their silence.
constexpr Duration kOutage{1000};
constexpr size_t kMaxQueuedLoads = 4096;

CoreOptions OptionsOfATerm(CoreOptions options, bool durable) {
  options.keep_changes = durable;
  options.lease_seed = RandomBits() >> 1;
  return options;
}

}  // namespace

Leader::Leader(LeaderContext context, std::shared_ptr<Store> store, const Startup& startup)
    : context_(std::move(context)),
      store_(std::move(store)),
      core_(OptionsOfATerm(context_.options.core, store_ != nullptr), startup.history,
            Clock::now()),
      committer_(core_.state(), startup.stored_bytes),
      service_(core_, committer_,
               {std::bind_front(&Leader::Load, this), std::bind_front(&Leader::CheckChunk, this),
                context_.warn}) {}

Status Leader::Begin(const Startup& startup) {
  for (const auto& [name, data] : startup.new_datasets) {
    RIO_RETURN_IF_ERROR(core_.AddDataset(name, data, /*from_flag=*/true));
  }
  service_.TakeEffects();
  if (store_) committer_.AddChanges({.needs_snapshot = startup.edited});
  if (!committer_.write_due()) return {};
  RIO_RETURN_IF_ERROR(WriteTo(*store_, committer_.StartWrite()));
  committer_.WriteDone();
  return {};
}

void Leader::OnRequest(RequestId id, const HttpRequest& request, Time now) {
  service_.Handle(id, request, now);
  Flush();
}

void Leader::OnHangUp(RequestId id) {
  core_.DismissPoll(id);
  service_.TakeEffects();
  Flush();
}

void Leader::Tick(Time now) {
  if (now - std::exchange(last_tick_, now) > kOutage ||
      (committer_.writing() && now - write_started_ > kOutage)) {
    core_.RenewDeadlines(now);
  }
  core_.Tick(now);
  service_.TakeEffects();
  Flush();
}

void Leader::DismissPolls() {
  core_.DismissPolls();
  service_.TakeEffects();
  Flush();
}

// Sends what may leave, and sees to the next write and listings.
void Leader::Flush() {
  for (const ListingWanted& wanted : service_.StartListings()) List(wanted);
  // Behind the requests that have already arrived, so that they share the write.
  if (committer_.write_due() && !std::exchange(write_posted_, true)) {
    asio::post(context_.io, [leader = weak_from_this()] {
      if (const auto alive = leader.lock()) alive->Write();
    });
  }
  for (const Outgoing& reply : committer_.ready())
    context_.server.Respond(reply.id, reply.response);
  committer_.ready().clear();
}

template <class Work, class Then>
void Leader::Offload(asio::thread_pool& pool, Work work, const Then& then) {
  asio::post(pool, [&io = context_.io, leader = weak_from_this(), work = std::move(work), then] {
    asio::post(io, [leader, then, result = work()] {
      if (const auto alive = leader.lock()) then(result);
    });
  });
}

void Leader::Write() {
  write_posted_ = false;
  write_started_ = Clock::now();
  Offload(
      context_.writer,
      [store = store_, write = committer_.StartWrite()] { return WriteTo(*store, write); },
      [this](const Status& status) {
        if (!status.ok()) return context_.on_failed_write(status);
        committer_.WriteDone();
        if (committer_.write_due()) Write();  // The store works while the replies are sent.
        Flush();
      });
}

void Leader::List(const ListingWanted& wanted) {
  const DatasetState* dataset = core_.state().FindDataset(wanted.dataset);
  DatasetAdded asked{.name = wanted.dataset, .globs = wanted.globs};
  if (dataset != nullptr) {
    asked.marks = dataset->definition.marks;
    asked.listed = dataset->definition.listed;
    asked.asked_format = dataset->definition.asked_format;
  }
  Offload(
      context_.indexer,
      [asked, &options = context_.options, &loading = context_.loading] {
        return ListAgain(asked, options, loading);
      },
      [this, name = wanted.dataset](const StatusOr<std::shared_ptr<const Dataset>>& data) {
        service_.FilesListed(name, data, Clock::now());
        Flush();
      });
}

Status Leader::CheckChunk(RequestId id, const CheckChunkRequest& request) {
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(core_.state(), request.dataset));
  const auto done = [&io = context_.io, leader = weak_from_this(),
                     id](const CheckChunkReply& reply) {
    asio::post(io, [leader, id, reply] {
      const auto alive = leader.lock();
      if (!alive) return;
      alive->service_.Respond(id, {200, ToJson(reply)});
      alive->Flush();
    });
  };
  // A loader's ranks may be in a later pass than the master.
  const DatasetAdded& definition = dataset->definition;
  const bool only_listed =
      dataset->grows() &&
      !std::ranges::binary_search(dataset->data().files(), request.path, {}, &DataFile::path);
  return context_.damage_check.Check(only_listed ? definition.listed : definition.data, request,
                                     done);
}

Status Leader::Load(RequestId id, const SetDatasetRequest& request) {
  if (context_.options.data_root.empty())
    return kForbidden("SetDataset needs a master that was started with --data_root");
  if (queued_loads_ == kMaxQueuedLoads) return kUnavailable("too many SetDataset calls at once");
  ++queued_loads_;
  Offload(
      context_.indexer,
      [request, &options = context_.options, &loading = context_.loading] {
        return LoadUnderRoot(request, options, loading);
      },
      [this, id, request](const StatusOr<std::shared_ptr<const Dataset>>& data) {
        --queued_loads_;
        service_.DatasetLoaded(id, request, data);
        Flush();
      });
  return {};
}

}  // namespace riomaster
