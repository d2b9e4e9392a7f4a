#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "dataset/find/file_kind.h"

namespace riomaster {

// A key-value store that all ranks of a job can reach. Thread-safe.
class ScanBoard {
 public:
  virtual ~ScanBoard() = default;
  // Returns the sum. A new key has 0.
  virtual StatusOr<int64_t> Add(const std::string& key, int64_t amount) = 0;
  virtual Status Set(const std::string& key, const std::string& value) = 0;
  virtual StatusOr<std::string> Get(const std::string& key) = 0;
};

// Each file is scanned by the first machine that comes to it, which tells the others its entry of
// the index cache. Whatever goes wrong, a machine then scans for itself. Thread-safe.
class SharedScan {
 public:
  // Without either of the first two, it shares nothing.
  SharedScan(ScanBoard* board, IndexCache* cache, const recordio::IndexOptions& options)
      : board_(cache != nullptr ? board : nullptr), cache_(cache), options_(options) {}

  // Whether this machine is to scan it. It must then Tell(), whatever it has found.
  bool Claim(const MatchedFile& file);
  void Tell(const MatchedFile& file);
  // Call it often while scanning, so that the others wait.
  void Pulse();
  // Gives the file the index that another machine finds, unless that fails or none is at work.
  // Call it after the last Tell().
  Status Await(MatchedFile& file);

 private:
  using Clock = std::chrono::steady_clock;
  bool Shares(const MatchedFile& file) const;
  std::string KeyOf(const MatchedFile& file) const;

  ScanBoard* const board_;
  IndexCache* const cache_;
  const recordio::IndexOptions& options_;
  std::atomic<bool> has_told_all_ = false;  // Nobody waits for what it scans from then on.
  std::atomic<Clock::time_point> next_pulse_;
  std::atomic<int64_t> pulses_ = -1;
  std::atomic<Clock::time_point> heard_;
};

}  // namespace riomaster
