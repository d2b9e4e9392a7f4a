#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "client/read_guard.h"
#include "loader/read/chunk_copy.h"

namespace riomaster {

// Makes any chunk cheap to enter, by decoding it once into a copy: in the cache, or else in a file
// with no name, which lasts for as long as somebody holds it. Thread-safe.
class Copies {
 public:
  // The decoders at work hold about `bytes` together, or there is only one. If the copies of all
  // chunks fit in the cache, it need not get the objects as they are stored.
  Copies(ClientOptions options, uint64_t bytes, bool all_fit);

  struct Request {
    const recordio::Span& span;  // One chunk, as the master names it.
    Run records;                 // Of the span, in file order.
    uint64_t most_bytes;
    uint64_t decoder_bytes;  // As ChunkSizes::reader.
    const std::shared_ptr<const recordio::RowReader>& rows;
    ReadGuard& guard;
    const Interrupted& cancelled;
  };
  // As ChunkCopy::Read(). `held` is null or the span's copy, also afterwards. False if there
  // is no room for a copy of a chunk that is small enough to do without.
  StatusOr<bool> Read(const Request& request, std::shared_ptr<ChunkCopy>& held,
                      recordio::Block& block);

 private:
  using Copy = std::shared_ptr<ChunkCopy>;
  struct Known {
    std::weak_ptr<ChunkCopy> copy;
    bool is_being_opened = false;
    bool has_no_room = false;
  };

  // These give null if there is no room. `damaged` may be null.
  StatusOr<Copy> Share(const Request& request, const Copy& damaged);
  StatusOr<Copy> Open(const Request& request);
  StatusOr<Copy> OpenInCache(const Request& request, const std::string& name);
  StatusOr<bool> Fill(const Request& request, ChunkCopy& copy);
  StatusOr<bool> Decode(const Request& request, ChunkCopy& copy);

  const ClientOptions options_;
  const uint64_t most_bytes_;
  const bool all_fit_;
  const std::function<void(const std::string&)> show_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::tuple<const void*, std::string, uint64_t>, Known>
      known_;  // By rows, path and offset.
  size_t forget_at_ = 0;
  uint64_t busy_bytes_ = 0;
  std::list<const ChunkCopy*> waiting_;  // To be filled, in the order in which they are needed.
};

}  // namespace riomaster
