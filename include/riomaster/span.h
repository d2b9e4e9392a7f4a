#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace riomaster::recordio {

// A run of whole chunks in one file.
struct Span {
  std::string path;
  std::string format;
  std::optional<std::string> variant;
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t chunks = 0;
  uint64_t records = 0;
  uint64_t first_record = 0;  // How many of the file's records come before.
  // If set, the span is one chunk, and is read in the order of ShuffledOrder().
  std::optional<uint64_t> shuffle_key;
  // Of the file when it was indexed. A reader refuses a file that has another.
  std::optional<std::string> version;
  // Set if the span is one chunk of any size, which can only be read from its start.
  std::optional<bool> streamed;
  // Of the object at `path` when it was indexed. It says nothing of a copy.
  std::optional<std::string> etag;
  // As FileIndex::checksums, of this chunk. Bytes that do not match are damage.
  std::optional<std::vector<uint64_t>> checksums;

  bool operator==(const Span&) const = default;
};

// The i-th record to read is the chunk's result[i]-th.
std::vector<uint32_t> ShuffledOrder(uint64_t shuffle_key, uint32_t records);

}  // namespace riomaster::recordio
