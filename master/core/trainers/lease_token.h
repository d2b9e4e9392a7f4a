#pragma once

#include <charconv>
#include <string>

#include "master/core/ledger/state.h"

namespace riomaster {

// In base 32, so that a std::string needs no allocation.
inline constexpr size_t kTokenDigits = 13;

// Ids count up. Multiplied by an odd number, a mistyped token is not a neighbour's.
inline constexpr uint64_t kScramble = 0x9e3779b97f4a7c15;
inline constexpr uint64_t kUnscramble = 0xf1de83e19937733d;
static_assert(kScramble * kUnscramble == 1);

inline std::string TokenOf(LeaseId id) {
  id *= kScramble;
  std::string token(kTokenDigits, '0');
  for (size_t i = kTokenDigits; i-- > 0; id >>= 5)
    token[i] = "0123456789abcdefghijklmnopqrstuv"[id & 31];
  return token;
}

inline const Lease* FindLease(const State& state, const std::string& token) {
  LeaseId id = 0;
  const char* end = token.data() + token.size();
  const auto [stop, error] = std::from_chars(token.data(), end, id, 32);
  const bool whole = token.size() == kTokenDigits && stop == end && error == std::errc();
  return whole ? state.FindLease(id * kUnscramble) : nullptr;
}

}  // namespace riomaster
