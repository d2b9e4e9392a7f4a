#pragma once

#include <vector>

#include "recordio/codecs/byte_stream.h"

namespace riomaster::recordio {

// A compressed file, in segments that each have a CRC-32C. A stream's own checksum is at its end,
// and so comes after its records.
class CheckedStream final : public ByteStream {
 public:
  // A segment that `checksums` has is checked before any of its bytes leaves, and any other is
  // added. `file` and `checksums` must outlive the stream.
  CheckedStream(const File& file, uint64_t size, std::vector<uint32_t>& checksums);

 private:
  size_t Plausible(size_t wanted) const override;
  StatusOr<size_t> Read(char* out, size_t size) override;
  StatusOr<uint64_t> Discard(uint64_t size) override { return Copy(nullptr, size); }
  StatusOr<uint64_t> Copy(char* out, uint64_t size);
  Status ReadSegment();

  const File& file_;
  const uint64_t size_;
  const uint64_t segment_bytes_;
  std::vector<uint32_t>& checksums_;
  Buffer segment_;
  std::string_view unread_;  // Of that segment.
  uint64_t next_ = 0;        // The offset of the next segment.
};

// How many checksums a compressed file of that size has.
uint64_t SegmentsOf(uint64_t size);

// The error of bytes whose checksum is not the one that the index has.
Status NotAsIndexed(uint64_t offset);

}  // namespace riomaster::recordio
