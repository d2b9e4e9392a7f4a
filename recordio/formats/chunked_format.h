#pragma once

#include "recordio/format.h"
#include "riomaster/writer.h"

namespace riomaster::recordio {

inline constexpr std::string_view kChunkMagic = "\x04\x03\x02\x01";
inline constexpr size_t kChunkHeaderBytes = 20;

struct ChunkHeader {
  uint32_t checksum = 0;
  uint32_t body_bytes = 0;
  uint32_t records = 0;
  std::optional<Compressor> compressor;  // Empty if the header names an unknown one.
};

// What `paddle`, `fluid` and `pyrecordio` share: a file is a run of chunks, each a header and a
// body that decompresses to length-prefixed records.
class ChunkedFormat : public FramedFormat {
 public:
  Traits traits() const final;
  std::optional<std::string> Recognise(const File& file, std::string_view head) const final;
  Status Index(const File& file, IndexBuilder& builder) const final;
  std::unique_ptr<BlockDecoder> NewDecoder(const File& file, const DecodeRange& range) const final;

  // `mark` is the word at offset 12 of the first header, and `body` what little is known of the
  // body.
  virtual bool Claims(uint32_t mark, std::string_view body) const = 0;
  virtual ChunkHeader ParseHeader(const char* header) const = 0;
  virtual uint32_t Checksum(std::string_view body) const = 0;
  // Each format frames snappy in its own way.
  virtual StatusOr<std::string_view> Unsnappy(std::string_view body, Buffer& out) const = 0;
};

}  // namespace riomaster::recordio
