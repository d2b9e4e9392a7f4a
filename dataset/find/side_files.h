#pragma once

#include <string>
#include <vector>

#include "dataset/find/file_kind.h"

namespace riomaster {

// Takes out what a wildcard or a folder has matched and is plainly not data, and returns those
// paths. Whatever could be a damaged shard stays. docs/data.md has the rules.
std::vector<std::string> PassOverSideFiles(std::vector<MatchedFile>& files);

// Refuses what a folder or a wildcard has matched if the extensions suggest that not all is data.
Status CheckNoStrays(const std::vector<MatchedFile>& files);

}  // namespace riomaster
