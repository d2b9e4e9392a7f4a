// PaddlePaddle's Go RecordIO.

#include "recordio/formats/paddle.h"

#include <snappy.h>

#include <algorithm>
#include <array>

#include "base/checksum.h"
#include "base/endian.h"
#include "recordio/codecs/compression.h"

namespace riomaster::recordio {
namespace {

constexpr std::array kCompressors = {Compressor::kNone, Compressor::kSnappy, Compressor::kGzip};

// Snappy's standard framing.
constexpr std::string_view kStreamStart{"\xff\x06\x00\x00sNaPpY", 10};
constexpr size_t kMaxFrameBytes = 65536;
constexpr uint32_t kCompressedFrame = 0;
constexpr uint32_t kStoredFrame = 1;
constexpr uint32_t kFirstSkippableFrame = 0x80;

void AppendSnappy(std::string_view bytes, std::string& out) {
  out += kStreamStart;
  std::string compressed;
  for (size_t at = 0; at < bytes.size(); at += kMaxFrameBytes) {
    const std::string_view piece = bytes.substr(at, kMaxFrameBytes);
    snappy::Compress(piece.data(), piece.size(), &compressed);
    const bool worth_it = compressed.size() < piece.size() - piece.size() / 8;
    const std::string_view data = worth_it ? compressed : piece;
    Append32((data.size() + 4) << 8 | (worth_it ? kCompressedFrame : kStoredFrame), out);
    Append32(MaskedCrc32c(piece), out);
    out += data;
  }
}

class Paddle final : public ChunkedFormat {
  std::string_view name() const override { return "paddle"; }
  bool Claims(uint32_t mark, std::string_view /*body*/) const override { return mark >= 4; }
  uint32_t Checksum(std::string_view body) const override { return Crc32(body); }

  ChunkHeader ParseHeader(const char* bytes) const override {
    ChunkHeader header{.checksum = Load32(bytes + 4),
                       .body_bytes = Load32(bytes + 12),
                       .records = Load32(bytes + 16)};
    if (const uint32_t code = Load32(bytes + 8); code < kCompressors.size()) {
      header.compressor = kCompressors[code];
    }
    return header;
  }

  StatusOr<std::string_view> Unsnappy(std::string_view body, Buffer& out) const override {
    if (!body.empty() && !body.starts_with(kStreamStart)) return BadSnappy();
    std::vector<SnappyFrame> frames;
    while (!body.empty()) {
      if (body.size() < 4) return BadSnappy();
      const uint32_t type = Load32(body.data()) & 0xff;
      const uint32_t size = Load32(body.data()) >> 8;
      if (size > body.size() - 4) return BadSnappy();
      const std::string_view data = body.substr(4, size);
      body.remove_prefix(size_t{4} + size);
      if (type >= kFirstSkippableFrame) continue;
      if (type > kStoredFrame || size < 4) return BadSnappy();
      frames.push_back({data.substr(4), type == kCompressedFrame, Load32(data.data())});
    }
    return JoinSnappyFrames(frames, out);
  }
};

}  // namespace

const FramedFormat& PaddleFormat() {
  static const Paddle format;
  return format;
}

void EncodePaddleChunk(std::string_view body, uint32_t records, Compressor compressor,
                       std::string& out) {
  out.assign(kChunkHeaderBytes, '\0');
  if (compressor == Compressor::kSnappy) {
    AppendSnappy(body, out);
  } else if (compressor == Compressor::kGzip) {
    AppendGzip(body, out);
  }
  // Compression must not push a chunk over the limit.
  if (compressor == Compressor::kNone || out.size() - kChunkHeaderBytes > kMaxChunkBytes) {
    compressor = Compressor::kNone;
    out.replace(kChunkHeaderBytes, std::string::npos, body);
  }
  const std::string_view stored = std::string_view(out).substr(kChunkHeaderBytes);
  std::string header(kChunkMagic);
  Append32(Crc32(stored), header);
  Append32(std::ranges::find(kCompressors, compressor) - kCompressors.begin(), header);
  Append32(stored.size(), header);
  Append32(records, header);
  std::ranges::copy(header, out.begin());
}

}  // namespace riomaster::recordio
