#pragma once

#include <algorithm>

#include "base/permutation.h"
#include "riomaster/checkpoint.h"

namespace riomaster {

// A chunk as blocks of neighbouring records, which a key shuffles. A short last one stays last.
// States depend on the exact values.
class BlockOrder {
 public:
  BlockOrder(uint64_t records, uint64_t stored_bytes)
      : records_(records),
        block_(std::clamp<uint64_t>(records * kStoredBytes / (stored_bytes + 1), 1, kMostRecords)) {
  }

  // The records with which the positions begin, up to the end of their block.
  Run FirstRunOf(Run positions, std::optional<uint64_t> key) const {
    const uint64_t number = positions.begin / block_;
    const uint64_t whole = records_ / block_;
    const uint64_t block = key && number < whole ? Permutation(*key, whole).At(number) : number;
    const uint64_t begin = block * block_ + positions.begin % block_;
    return {begin, std::min(begin + positions.size(), (block + 1) * block_)};
  }

 private:
  static constexpr uint64_t kStoredBytes = uint64_t{32} << 10;
  static constexpr uint64_t kMostRecords = 1024;
  uint64_t records_;
  uint64_t block_;
};

}  // namespace riomaster
