#pragma once

#include <bit>
#include <cstdint>

#include "base/hash_mix.h"

namespace riomaster {

// A shuffle of [0, size) that needs no table: a Feistel network over the next even power of two,
// applied again until the result is in range. Checkpoints depend on its exact values.
class Permutation {
 public:
  Permutation(uint64_t key, uint64_t size)
      : key_(key),
        size_(size),
        half_bits_(std::max<int>(2, (static_cast<int>(std::bit_width(size - 1)) + 1) / 2)) {}

  uint64_t At(uint64_t index) const { return Walk(index, /*backwards=*/false); }
  uint64_t IndexOf(uint64_t value) const { return Walk(value, /*backwards=*/true); }

 private:
  static constexpr uint64_t kRounds = 6;

  uint64_t Walk(uint64_t x, bool backwards) const {
    const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
    do {
      for (uint64_t step = 0; step < kRounds; ++step) {
        const uint64_t round = backwards ? kRounds - 1 - step : step;
        const int changed = round % 2 == 0 ? half_bits_ : 0;
        const uint64_t other = (x >> (half_bits_ - changed)) & mask;
        const uint64_t noise = HashMix(key_ + round, other);
        const uint64_t half = ((x >> changed) + (backwards ? -noise : noise)) & mask;
        x = (x & ~(mask << changed)) | half << changed;
      }
    } while (x >= size_);
    return x;
  }

  uint64_t key_;
  uint64_t size_;
  int half_bits_;
};

}  // namespace riomaster
