#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster {

// How many records a pass may lose.
struct SkipLimit {
  double amount = 0;
  bool percent = false;  // Of the pass's records.

  // Takes a count, or a percentage such as 0.5%.
  static StatusOr<SkipLimit> Parse(const std::string& text);
  std::string text() const;

  bool Allows(uint64_t lost, uint64_t records) const {
    const auto count = static_cast<double>(lost);
    return percent ? count * 100 <= amount * static_cast<double>(records) : count <= amount;
  }
};

}  // namespace riomaster
