#pragma once

#include <cstdint>
#include <random>

namespace riomaster {

// Unpredictable bits, also in a forked child.
inline uint64_t RandomBits() {
  std::random_device device("/dev/urandom");
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace riomaster
