#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <variant>

#include "client/task_feed.h"
#include "recordio/slice_reader.h"

namespace riomaster {

struct SpanBlock {
  recordio::Block block;
  size_t span = 0;  // Its place in the task's spans.
};

// No more blocks of this lease follow: it is read, stale or abandoned, or `status` says what
// failed.
struct TaskEnd {
  Status status;
};

// A lease is followed by its blocks and one TaskEnd.
using Prefetched = std::variant<FeedEvent, SpanBlock, TaskEnd>;

// Reads and decodes leased tasks on a thread of its own, within a bound on memory.
class Prefetcher {
 public:
  Prefetcher(const PathMap& path_map, uint64_t max_bytes);
  ~Prefetcher();

  // Events come out of Pop() in this order.
  void Push(FeedEvent event);

  // `spent` is a block that the consumer is done with, for its memory to be used again.
  StatusOr<Prefetched> Pop(recordio::Block& spent, const Interrupted& interrupted);

 private:
  void Run();
  Status Read(const Holding& holding, recordio::SliceReader& reader);
  void Emit(Prefetched item);

  const PathMap& path_map_;
  const uint64_t max_bytes_;

  std::mutex mutex_;
  std::condition_variable reader_wake_;
  std::condition_variable consumer_wake_;
  std::deque<FeedEvent> input_;
  std::deque<Prefetched> output_;
  uint64_t output_bytes_ = 0;
  std::vector<recordio::Block> spare_;
  uint64_t spare_bytes_ = 0;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace riomaster
