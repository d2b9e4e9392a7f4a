#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "riomaster/status.h"

namespace riomaster::recordio {

inline constexpr uint64_t kDefaultChunkBytes = uint64_t{1} << 20;

struct ChunkStart {
  uint64_t offset = 0;
  uint64_t record = 0;  // How many of the file's records come before.
  bool operator==(const ChunkStart&) const = default;
};

// Checksums of eight small pieces, from a file's start to its end. 0 stands for one that is missing
// or all zeros.
using Samples = std::array<uint32_t, 8>;

// Where a file's chunks are. No chunk is empty, and each reaches to the start of the next.
struct FileIndex {
  std::string format;
  std::string variant;       // The kind within the format, if it has several.
  bool streamed = false;     // A chunk may have any size, and can only be read in order.
  uint64_t chunk_bytes = 0;  // The size at which the file was cut, if it has no chunks of its own.
  uint64_t size = 0;
  uint64_t records = 0;
  uint64_t fingerprint = 0;  // Of the sizes, counts and checksums, whatever `chunk_bytes` is.
  std::vector<ChunkStart> chunks;
  Samples samples{};
  std::string etag;  // Of an object, if its server gives one or a time of change.
  // CRC-32Cs, where indexing reads all the bytes and the format has none that come before its
  // records: of each chunk of plain lines, or of each segment of compressed lines or tar.
  std::vector<uint32_t> checksums;

  // Also takes chunks.size(), for the end of the file.
  ChunkStart start(size_t chunk) const {
    return chunk < chunks.size() ? chunks[chunk] : ChunkStart{size, records};
  }

  bool operator==(const FileIndex&) const = default;
};

struct IndexOptions {
  uint64_t chunk_bytes = kDefaultChunkBytes;
  // Asked now and then, from the indexing thread. True ends the work with a Cancelled error.
  std::function<bool()> interrupted;
  // The format that the file must have, as --format names it. `lines` and `tokens` need this.
  std::string format;
  // Gets a line about a sound file whose replacement would go unnoticed.
  std::function<void(const std::string&)> warn;
};

// Recognises the file's format and walks its headers. Damage inside a chunk or record shows only
// when that is read. An error names the file, the offset and the number of records before it.
StatusOr<FileIndex> IndexFile(const std::string& path, const IndexOptions& options = {});

}  // namespace riomaster::recordio
