#pragma once

#include <optional>
#include <string>
#include <vector>

namespace riomaster {

// A line for each series of `paths` whose own names show that members are missing: by a count, as
// in train-00003-of-00010, or by a gap in numbers that start at 0 or 1.
std::vector<std::string> MissingShards(const std::vector<std::string>& paths);

// A line about the first compressed file that is also among the sorted `paths` unpacked.
std::optional<std::string> UnpackedCopy(const std::vector<std::string>& paths);

// The first few of `names`, and how many more of `count` there are.
std::string SomeOf(const std::vector<std::string>& names, size_t count);

}  // namespace riomaster
