#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "riomaster/interrupt.h"
#include "riomaster/messages.h"
#include "riomaster/reader.h"
#include "riomaster/status.h"

namespace riomaster {

// Makes SIGINT and SIGTERM set what the result returns, so that a trainer can close its client and
// hand back its records. Blocking system calls then fail with EINTR.
Interrupted InterruptOnSignals();

// For machines that mount the data elsewhere.
class PathMap {
 public:
  // `rule` is FROM=TO, two folders or URLs. The longest FROM that matches a path applies.
  Status Add(const std::string& rule);
  std::string Apply(const std::string& path) const;
  std::vector<recordio::Span> Apply(std::vector<recordio::Span> spans) const;

 private:
  std::vector<std::pair<std::string, std::string>> rules_;
};

class LocalCache;
class Meter;

struct ClientOptions {
  std::string master = "http://127.0.0.1:8080";  // Or several, separated by commas.
  std::string name;  // Gets a random suffix. By default, the host's name.
  std::string token;
  std::string tls_ca;      // A PEM file to trust for https://, instead of the system's authorities.
  std::string job_id;      // If set, a master of another job refuses this trainer.
  TrainerProfile profile;  // The host's name is filled in if it is empty.
  // How long a call is tried again, with backoff, while the master is unreachable or answers 503,
  // and how long a read is tried again while a file is unreadable.
  std::chrono::milliseconds retry_for = std::chrono::seconds(60);
  PathMap path_map;
  // Only ever called on the thread that called the client.
  Interrupted interrupted;
  // Told of retries and damage, from any thread. By default they go to stderr.
  std::function<void(const std::string&)> warn;
  // If set, a wait for records ends with a DeadlineExceeded error once a read has held it up for so
  // long. The wait can be taken up again.
  std::optional<std::chrono::milliseconds> read_timeout;
  std::shared_ptr<const recordio::RowReader> rows;  // As ReaderOptions::rows.
  std::shared_ptr<Meter> meter;       // For the Python loaders, which time their loops themselves.
  std::shared_ptr<LocalCache> cache;  // A loader sets it.
};

struct StreamOptions {
  std::string dataset = kTrainDataset;
  // Without one: the master's current pass, and under --passes all that follow it.
  std::optional<uint64_t> pass;
  // Whether a record counts as consumed when the next is asked for, or only at Commit().
  bool auto_commit = true;
  uint64_t prefetch_tasks = 1;                   // Leased ahead of the current one.
  uint64_t prefetch_bytes = uint64_t{16} << 20;  // Decoded ahead, give or take one chunk.
  // For one of several streams of a trainer: it gives kCommitNeeded instead of waiting for work,
  // since what the others hold may keep the master from having any.
  bool beside_others = false;
};

}  // namespace riomaster
