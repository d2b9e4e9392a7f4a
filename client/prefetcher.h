#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <variant>

#include "client/read_guard.h"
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

// Reads and decodes leased tasks ahead, within a bound on memory.
class Prefetcher {
 public:
  Prefetcher(const std::shared_ptr<Session>& session, const StreamOptions& options)
      : session_(session), max_bytes_(options.prefetch_bytes), guard_(session, options.dataset) {}

  // Run() does the reading, on a thread of the caller's, until Stop().
  void Run();
  void Stop();

  // Events come out of Pop() in this order.
  void Push(FeedEvent event);

  // `spent` is a block that the consumer is done with, for its memory to be used again.
  StatusOr<Prefetched> Pop(recordio::Block& spent);

 private:
  Status Read(const Holding& holding, recordio::SliceReader& reader);
  void Emit(Prefetched item);

  const std::shared_ptr<Session> session_;
  const uint64_t max_bytes_;
  ReadGuard guard_;

  std::mutex mutex_;
  std::condition_variable reader_wake_;
  std::condition_variable consumer_wake_;
  std::deque<FeedEvent> input_;
  std::deque<Prefetched> output_;
  uint64_t output_bytes_ = 0;
  std::vector<recordio::Block> spare_;
  uint64_t spare_bytes_ = 0;
  bool rows_loaded_ = false;  // Pop() has called RowReader::Load().
  std::atomic<bool> stopped_ = false;
};

}  // namespace riomaster
