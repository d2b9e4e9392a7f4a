#pragma once

// A file's chunks as they are stored: for each, its offset and first record less those of the one
// before.

#include <string>
#include <string_view>
#include <vector>

#include "base/codec.h"
#include "riomaster/index.h"

namespace riomaster {

inline std::string EncodeSteps(const std::vector<recordio::ChunkStart>& chunks) {
  std::string bytes;
  Encoder steps(bytes);
  recordio::ChunkStart before;
  for (const recordio::ChunkStart& start : chunks) {
    steps.Put(start.offset - before.offset);
    steps.Put(start.record - before.record);
    before = start;
  }
  return bytes;
}

// False if the bytes do not hold `count` chunks.
inline bool DecodeSteps(std::string_view bytes, uint64_t count,
                        std::vector<recordio::ChunkStart>& chunks) {
  if (count > bytes.size()) return false;
  chunks.reserve(count);
  Decoder steps(bytes);
  for (recordio::ChunkStart start; chunks.size() < count; chunks.push_back(start)) {
    recordio::ChunkStart step;
    steps.Get(step.offset);
    steps.Get(step.record);
    start = {start.offset + step.offset, start.record + step.record};
  }
  return steps.ok();
}

}  // namespace riomaster
