#pragma once

// The part of a glob's syntax that makes several patterns of one: commas and braces.

#include <string>
#include <string_view>
#include <vector>

namespace riomaster {

inline constexpr size_t kMaxAlternatives = 1000000;

// At the commas that are outside braces.
std::vector<std::string> SplitAtCommas(std::string_view text);

struct Alternative {
  std::string pattern;
  bool required = false;  // It is a member of a range, such as {000..127}.
};

// Stops once there are more than kMaxAlternatives.
void ExpandBraces(const Alternative& from, std::vector<Alternative>& out);

}  // namespace riomaster
