#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/read/copies.h"
#include "loader/read/read_pool.h"

namespace riomaster {

// What a lane holds of a streamed chunk, twice.
inline constexpr uint64_t kStreamedBytes = uint64_t{512} << 10;

// Consecutive positions of one span, decoded: usually all of them.
struct Chunk {
  struct Record {
    const char* bytes;  // Null if damage has cost it.
    uint32_t size;
    uint32_t index;  // In the file, from `first_index`.
  };
  struct Loss {
    uint64_t end;  // A position in the span.
    std::string reason;
  };

  // What is asked for. If the span is over `most_bytes` it is read from `wanted` on, up to that
  // size. With `prefer_whole` it is kept whole even then, while the budget allows.
  std::shared_ptr<const recordio::Span> span;
  uint64_t wanted = 0;
  uint64_t most_bytes = 0;
  bool prefer_whole = false;
  bool keeps_reader = true;
  // A streamed file's reader, which goes from one chunk to the next.
  std::unique_ptr<recordio::SliceReader> reader;
  uint64_t ahead_bytes = kStreamedBytes;  // As SliceReader takes it.
  std::vector<std::shared_ptr<Download>> downloads;
  size_t source = 0;       // Which of the pool's.
  bool is_remote = false;  // As LaneDownloads::IsRemote().
  // If set, it is read through a copy, and up to that position at most.
  std::optional<uint64_t> until;
  std::shared_ptr<ChunkCopy> copy;

  // The rest is the pool's until it is done.
  ReadPool::Read read;
  uint64_t begin = 0;
  uint64_t first_index = 0;
  uint64_t bytes = 0;
  uint64_t reader_bytes = 0;
  std::vector<Record> records;
  std::vector<Loss> losses;
  std::vector<std::shared_ptr<char>> memory;

  uint64_t end() const { return begin + records.size(); }
};

// Reads and decodes several chunks at once, in the order in which they are asked for.
class ChunkPool {
 public:
  struct Source {
    ReadGuard::DamageCheck check;
    std::shared_ptr<const recordio::RowReader> rows;
    uint64_t decoder_bytes = 0;  // As ChunkSizes::reader.
  };
  ChunkPool(const ClientOptions& options, std::vector<Source> sources,
            const std::shared_ptr<Arena>& arena, std::shared_ptr<Copies> copies);

  // A chunk that nobody holds any more is not read.
  void Read(const std::shared_ptr<Chunk>& chunk);
  // Returns its status, or Cancelled or DeadlineExceeded, after which it can be called again.
  Status Await(const Chunk& chunk) { return pool_.Await(chunk.read, chunk.span->path); }

 private:
  struct Decoder;
  std::shared_ptr<Decoder> decoder_;
  ReadPool pool_;
};

}  // namespace riomaster
