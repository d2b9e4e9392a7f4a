#pragma once

// What lines and tar share: records that lie end to end, in a file that may be compressed.

#include <memory>
#include <string_view>

#include "recordio/codecs/byte_stream.h"
#include "recordio/format.h"

namespace riomaster::recordio {

class Splitter {
 public:
  virtual ~Splitter() = default;
  // Puts the whole records at the start of `bytes` into the block, or one that is lost, and says
  // how many bytes it is done with: 0 if it needs more. `stream` is at the start of `bytes`, and
  // `last` says that the range ends with them. A fault after a record waits for the next call.
  virtual StatusOr<size_t> Split(const ByteStream& stream, std::string_view bytes, bool last,
                                 Block& block) = 0;
};

// How far it may be from the start of a record to that of the next.
struct RecordLimit {
  std::string_view record;  // What the format calls one.
  uint64_t bytes;

  // `ahead` is as for ByteStream::Damage().
  Status Passed(const ByteStream& stream, uint64_t ahead = 0) const;
};

std::unique_ptr<BlockDecoder> NewSplitDecoder(const File& file, const DecodeRange& range,
                                              std::unique_ptr<Splitter> splitter,
                                              RecordLimit limit);

// Indexes such a file. A compressed one becomes one chunk.
class SplitIndexer {
 public:
  SplitIndexer(const File& file, IndexBuilder& builder);

  ByteStream& stream() { return *stream_; }

  // `offset` is the stream's.
  Status Add(uint64_t offset, uint64_t digest, bool damaged = false) {
    if (compressed_ && builder_.index().records == most_records_) return Bomb();
    if (compressed_) offset = 0;
    return damaged ? builder_.AddDamagedRecord(offset, digest) : builder_.AddRecord(offset, digest);
  }

  // Once the stream is at its end.
  void Finish();

 private:
  Status Bomb() const;

  IndexBuilder& builder_;
  const bool compressed_;
  const uint64_t most_records_;
  const std::unique_ptr<ByteStream> stream_;
};

}  // namespace riomaster::recordio
