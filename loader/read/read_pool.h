#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/reading_thread.h"
#include "client/read_guard.h"
#include "loader/read/arena.h"

namespace riomaster {

// Threads that read into the arena, in the order in which they are asked to.
class ReadPool {
 public:
  // What a thread keeps from one read to the next.
  struct Thread {
    Interrupted cancelled;
    std::map<size_t, ReadGuard> guards;
    const recordio::RowReader* rows = nullptr;  // Of `reader`.
    std::optional<recordio::SliceReader> reader;
    recordio::Block block;
    std::optional<uint64_t> order_key;  // Of the chunk whose shuffled `order` that is.
    std::vector<uint32_t> order;
  };
  struct Read {
    // It may outlive the pool, so it must own all that it uses.
    std::function<Status(Thread&)> work;
    bool done = false;
    Status status;
  };

  ReadPool(const ClientOptions& options, std::shared_ptr<Arena> arena);
  ~ReadPool();

  // One that nobody holds any more is not done. If all threads are busy, it starts another, up to
  // `most_threads`.
  void Add(const std::shared_ptr<Read>& read, size_t most_threads);
  bool IsDone(const Read& read) const;
  // Returns its status, or Cancelled or DeadlineExceeded, after which it can be called again.
  Status Await(const Read& read, const std::string& path);

 private:
  struct Queue;

  const ClientOptions& options_;
  std::shared_ptr<Queue> queue_;
  std::list<ReadingThread> threads_;
};

}  // namespace riomaster
