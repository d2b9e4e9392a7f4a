#include "recordio/codecs/compression.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>
#include <snappy.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/endian.h"

namespace riomaster::recordio {
namespace {

Status TooLarge(uint64_t size) {
  return absl::DataLossError(
      fmt::format("the chunk inflates to {} bytes, over the limit of {}", size, kMaxChunkBytes));
}

std::optional<size_t> UncompressedSize(const SnappyFrame& frame) {
  size_t size = frame.data.size();
  if (frame.compressed &&
      (!snappy::GetUncompressedLength(frame.data.data(), frame.data.size(), &size) ||
       size > frame.data.size() * kMaxSnappyRatio)) {
    return std::nullopt;
  }
  return size;
}

}  // namespace

StatusOr<std::string_view> Gunzip(std::string_view body, Buffer& out) {
  const auto damaged = [] {
    return absl::DataLossError(
        "the chunk's gzip data is damaged, or inflates past its stated size");
  };
  constexpr size_t kSmallestMemberBytes = 20;
  if (body.size() < kSmallestMemberBytes) return damaged();
  const uint32_t size = Load32(body.data() + body.size() - 4);
  if (size > kMaxChunkBytes) return TooLarge(size);
  if (size > body.size() * kMaxGzipRatio) return damaged();

  inflate_state state;
  isal_inflate_init(&state);
  state.crc_flag = ISAL_GZIP;
  state.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(body.data()));
  state.avail_in = body.size();
  state.next_out = reinterpret_cast<uint8_t*>(out.Reserve(size));
  state.avail_out = size;
  if (isal_inflate_stateless(&state) != ISAL_DECOMP_OK || state.block_state != ISAL_BLOCK_FINISH ||
      state.avail_out != 0) {
    return damaged();
  }
  return std::string_view(out.data(), size);
}

void AppendGzip(std::string_view bytes, std::string& out) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream{};
  RIO_CHECK(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, 8,
                         Z_DEFAULT_STRATEGY) == Z_OK);
  const size_t start = out.size();
  out.resize(start + deflateBound(&stream, bytes.size()));
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data() + start);
  stream.avail_out = out.size() - start;
  RIO_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  out.resize(start + stream.total_out);
  deflateEnd(&stream);
}

StatusOr<std::string_view> JoinSnappyFrames(std::span<const SnappyFrame> frames, Buffer& out) {
  uint64_t total = 0;
  for (const SnappyFrame& frame : frames) {
    const std::optional<size_t> size = UncompressedSize(frame);
    if (!size) return BadSnappy();
    total += *size;
  }
  if (total > kMaxChunkBytes) return TooLarge(total);

  char* at = out.Reserve(total);
  for (const SnappyFrame& frame : frames) {
    const size_t size = UncompressedSize(frame).value_or(0);
    if (!frame.compressed) {
      std::ranges::copy(frame.data, at);
    } else if (!snappy::RawUncompress(frame.data.data(), frame.data.size(), at)) {
      return BadSnappy();
    }
    if (frame.checksum && *frame.checksum != MaskedCrc32c({at, size})) return BadSnappy();
    at += size;
  }
  return std::string_view(out.data(), total);
}

}  // namespace riomaster::recordio
