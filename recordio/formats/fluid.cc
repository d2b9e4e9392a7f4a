// Paddle Fluid's C++ RecordIO.

#include <boost/endian/conversion.hpp>

#include "base/checksum.h"
#include "base/endian.h"
#include "recordio/codecs/compression.h"
#include "recordio/formats/chunked_format.h"

namespace riomaster::recordio {
namespace {

constexpr std::string_view kSnappyMark{"snappy\0", 7};
constexpr size_t kFrameHeaderBytes = 7;

class Fluid final : public ChunkedFormat {
  std::string_view name() const override { return "fluid"; }
  uint32_t Checksum(std::string_view body) const override { return Crc32(body); }

  bool Claims(uint32_t mark, std::string_view body) const override {
    return mark == 0 || (mark == 1 && body.starts_with(kSnappyMark));
  }

  ChunkHeader ParseHeader(const char* bytes) const override {
    ChunkHeader header{.checksum = Load32(bytes + 8),
                       .body_bytes = Load32(bytes + 16),
                       .records = Load32(bytes + 4)};
    if (const uint32_t code = Load32(bytes + 12); code <= 1) {
      header.compressor = code == 0 ? Compressor::kNone : Compressor::kSnappy;
    }
    return header;
  }

  StatusOr<std::string_view> Unsnappy(std::string_view body, Buffer& out) const override {
    if (!body.starts_with(kSnappyMark)) return BadSnappy();
    body.remove_prefix(kSnappyMark.size());
    std::vector<SnappyFrame> frames;
    while (!body.empty()) {
      if (body.size() < kFrameHeaderBytes) return BadSnappy();
      const auto* header = reinterpret_cast<const unsigned char*>(body.data());
      const size_t size = boost::endian::load_big_u16(header + 1);
      body.remove_prefix(kFrameHeaderBytes);
      if (header[0] > 1 || size > body.size()) return BadSnappy();
      frames.push_back(
          {body.substr(0, size), header[0] == 1, boost::endian::load_big_u32(header + 3)});
      body.remove_prefix(size);
    }
    return JoinSnappyFrames(frames, out);
  }
};

}  // namespace

const FramedFormat& FluidFormat() {
  static const Fluid format;
  return format;
}

}  // namespace riomaster::recordio
