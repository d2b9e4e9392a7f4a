#pragma once

// Chunk bodies, compressed and decompressed. Results are views into `out`, and no size that a body
// claims gets memory before it is found possible and within kMaxChunkBytes.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "riomaster/block.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

// What the codecs can reach at best.
inline constexpr uint64_t kMaxSnappyRatio = 22;
inline constexpr uint64_t kMaxGzipRatio = 1032;

StatusOr<std::string_view> Gunzip(std::string_view body, Buffer& out);
void AppendGzip(std::string_view bytes, std::string& out);

struct SnappyFrame {
  std::string_view data;
  bool compressed = true;
  std::optional<uint32_t> checksum;  // The masked CRC-32C of the uncompressed bytes.
};

StatusOr<std::string_view> JoinSnappyFrames(std::span<const SnappyFrame> frames, Buffer& out);

inline Status BadSnappy() { return absl::DataLossError("the chunk's snappy data is damaged"); }

}  // namespace riomaster::recordio
