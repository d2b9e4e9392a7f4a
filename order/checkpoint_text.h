#pragma once

// What checkpoints and loaders' states share: a prefix, and then a sealed value in base64.

#include <string>
#include <string_view>

#include "base/codec.h"
#include "riomaster/checkpoint.h"

namespace riomaster {

// A run costs the master up to 300 bytes. 8,192 ranks with 32 tasks each have half as many.
inline constexpr size_t kMaxRunsOfPositions = 500000;
inline constexpr size_t kMaxListBytes = size_t{48} << 20;  // Three million runs of slots.

Status DamagedCheckpoint(std::string_view why);
Status OversizeCheckpoint();
// Refuses one that is over the limits, or inconsistent in itself.
Status CheckCheckpoint(const Checkpoint& checkpoint);

std::string SealAsText(std::string bytes);
StatusOr<std::string> UnsealText(std::string_view text);

template <class T>
std::string ToText(std::string_view prefix, const T& value) {
  return std::string(prefix) + SealAsText(Encode(value));
}

// `text` is what follows the prefix.
template <class T>
StatusOr<T> FromText(std::string_view text) {
  RIO_ASSIGN_OR_RETURN(const std::string bytes, UnsealText(text));
  StatusOr<T> value = Decode<T>(bytes, kMaxListBytes);
  if (value.ok()) return value;
  return absl::IsResourceExhausted(value.status()) ? OversizeCheckpoint()
                                                   : DamagedCheckpoint(Message(value.status()));
}

}  // namespace riomaster
