#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "riomaster/status.h"

namespace riomaster {

struct Gap {
  std::string line;
  bool lost;  // A count says so, as in train-00003-of-00010, and a pattern asks for them.
};

struct ShardName {
  std::string_view path;
  const std::string* pattern = nullptr;  // Of FileList::patterns, unless it is named outright.
};

// One for each series of files whose own names show that members are missing: by a count, or by a
// gap in numbers that start at 0 or 1. It refuses two versions of a counted series.
StatusOr<std::vector<Gap>> MissingShards(const std::vector<ShardName>& files);

// Refuses a file beside a compressed copy of itself.
Status CheckNoCopies(const std::vector<std::string_view>& paths);

// The first few of `names`, and how many more of `count` there are.
std::string SomeOf(const std::vector<std::string>& names, size_t count);

}  // namespace riomaster
