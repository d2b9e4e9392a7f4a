#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

namespace riomaster {

static_assert(std::endian::native == std::endian::little);

template <class T>
T LoadLittle(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline uint32_t Load32(const char* bytes) { return LoadLittle<uint32_t>(bytes); }
inline uint64_t Load64(const char* bytes) { return LoadLittle<uint64_t>(bytes); }

inline void Append32(uint32_t value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace riomaster
