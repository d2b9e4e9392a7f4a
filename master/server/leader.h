#pragma once

#include <boost/asio/thread_pool.hpp>
#include <memory>

#include "master/server/damage_check.h"
#include "master/server/http_server.h"
#include "master/server/service.h"
#include "master/server/startup.h"

namespace riomaster {

// What a leader borrows from its process.
struct LeaderContext {
  const MasterOptions& options;
  boost::asio::io_context& io;
  HttpServer& server;
  boost::asio::thread_pool& writer;
  boost::asio::thread_pool& indexer;
  DamageCheck& damage_check;
  LoadProgress& loading;
  std::function<void(const Status&)> on_failed_write;
  std::function<void(std::string)> warn;
};

// A master while it serves the job: the core, and its way to the store and the peers. It lives on
// the thread of `io`, and keeps writes and indexing off it.
class Leader : public std::enable_shared_from_this<Leader> {
 public:
  // `store` is null if the state is in memory only.
  Leader(LeaderContext context, std::shared_ptr<Store> store, const Startup& startup);
  // Stores the datasets that are new. It blocks.
  Status Begin(const Startup& startup);

  void OnRequest(RequestId id, const HttpRequest& request, Time now);
  void OnHangUp(RequestId id);
  void Tick(Time now);
  void DismissPolls();

  const Core& core() const { return core_; }
  // False once another master may have taken over.
  bool HoldsLease() const { return !store_ || store_->HoldsLease(); }
  // For a leader that is of no more use.
  std::shared_ptr<Store> TakeStore() { return std::move(store_); }
  bool all_stored() const { return !write_posted_ && !committer_.writing(); }

 private:
  void Flush();
  void Write();
  void List(const ListingWanted& wanted);
  Status Load(RequestId id, const SetDatasetRequest& request);
  Status CheckChunk(RequestId id, const CheckChunkRequest& request);
  // Runs `work` on `pool`, and then `then` with its result here, unless the leader is gone.
  template <class Work, class Then>
  void Offload(boost::asio::thread_pool& pool, Work work, const Then& then);

  LeaderContext context_;
  std::shared_ptr<Store> store_;
  Core core_;
  Committer<Outgoing> committer_;
  Service service_;
  size_t queued_loads_ = 0;
  bool write_posted_ = false;
  Time last_tick_ = std::chrono::steady_clock::now();
  Time write_started_;
};

}  // namespace riomaster
