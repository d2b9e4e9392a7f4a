// ElasticDL's pyrecordio.

#include <array>

#include "base/checksum.h"
#include "base/endian.h"
#include "recordio/codecs/compression.h"
#include "recordio/formats/chunked_format.h"

namespace riomaster::recordio {
namespace {

class Pyrecordio final : public ChunkedFormat {
  std::string_view name() const override { return "pyrecordio"; }
  uint32_t Checksum(std::string_view body) const override { return Crc32c(body); }

  // `fluid` is asked first, and takes its own files with a mark of 1.
  bool Claims(uint32_t mark, std::string_view /*body*/) const override {
    return mark >= 1 && mark <= 3;
  }

  ChunkHeader ParseHeader(const char* bytes) const override {
    constexpr std::array kFromOne = {Compressor::kNone, Compressor::kSnappy, Compressor::kGzip};
    ChunkHeader header{.checksum = Load32(bytes + 8),
                       .body_bytes = Load32(bytes + 16),
                       .records = Load32(bytes + 4)};
    if (const uint32_t code = Load32(bytes + 12) - 1; code < kFromOne.size()) {
      header.compressor = kFromOne[code];
    }
    return header;
  }

  StatusOr<std::string_view> Unsnappy(std::string_view body, Buffer& out) const override {
    return JoinSnappyFrames(std::array{SnappyFrame{.data = body}}, out);
  }
};

}  // namespace

const FramedFormat& PyrecordioFormat() {
  static const Pyrecordio format;
  return format;
}

}  // namespace riomaster::recordio
