#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "client/holding.h"
#include "client/meter.h"
#include "client/rpc.h"

namespace riomaster {

void WarnOnStderr(const std::string& text);

// One trainer in the master's eyes: its name, its leases and its heartbeat. Thread-safe.
class Session {
 public:
  static StatusOr<std::shared_ptr<Session>> Create(ClientOptions options);
  ~Session();

  const ClientOptions& options() const { return options_; }
  const std::string& trainer() const { return trainer_; }
  Rpc& rpc() { return *rpc_; }
  // The reply to the last heartbeat.
  HeartbeatReply membership() const;
  // If it serves a loader.
  std::optional<LoaderStats> Stats() const;
  bool closed() const { return closed_; }
  std::string NewRequestId() { return std::to_string(++requests_); }

  // Threads and connections do not survive a fork, so a child must neither use nor destroy this.
  bool forked() const { return process_ != ::getpid(); }
  Status CheckUsable() const;

  // Sends a heartbeat, and from then on keeps sending them. Call it before taking a lease, so that
  // the master misses this trainer however soon it dies.
  Status Join(const CallOptions& call);

  // Heartbeats name a lease from Hold() to Drop().
  void Hold(const std::shared_ptr<Holding>& holding);
  void Drop(const Holding& holding);
  // The next heartbeat leaves within this time.
  void BeatWithin(std::chrono::milliseconds time);

  // How many readers wait for a file. Meanwhile heartbeats keep the leases from timing out.
  std::atomic<int>& retrying() { return retrying_; }

  // Reports all progress now, and hands back the tails that the master wants.
  Status Beat(const CallOptions& call, bool leaving = false);

  // The same, unless a heartbeat has only just shown which leases are live.
  Status BeatUnlessFresh(const CallOptions& call);
  // Ends the lease: as failed if it has a Failure(), and otherwise at no cost.
  Status HandBack(const Holding& holding, const CallOptions& call);

  // Reports all progress and hands back the rest.
  Status Close();

 private:
  Session(ClientOptions options, std::unique_ptr<Rpc> rpc);
  void BeatUntilClosed();
  void StopBeating();

  ClientOptions options_;
  std::string trainer_;
  std::unique_ptr<Rpc> rpc_;
  const pid_t process_ = ::getpid();
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<bool> closed_ = false;
  std::atomic<int> retrying_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, std::shared_ptr<Holding>> holdings_;
  HeartbeatReply last_reply_;
  std::chrono::steady_clock::time_point next_beat_ = std::chrono::steady_clock::time_point::max();
  std::chrono::steady_clock::time_point last_beat_;  // When the last that was answered left.
  std::thread heartbeat_;
  bool joined_ = false;
};

}  // namespace riomaster
