#pragma once

#include <set>
#include <string>

#include "dataset/dataset.h"

namespace riomaster {

// Describes a file that could not be indexed. `extensions` are those of the files that could.
LeftOutFile DescribeBadFile(const std::string& path, const Status& failure,
                            const std::set<std::string>& extensions);

}  // namespace riomaster
