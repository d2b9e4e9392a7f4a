#pragma once

#include <set>
#include <string>

#include "dataset/dataset.h"

namespace riomaster {

// Describes a file that could not be indexed. `extensions` are those of the files that could, and
// `framed` says that those have framed records.
LeftOutFile DescribeBadFile(const std::string& path, const Status& failure,
                            const std::set<std::string>& extensions, bool framed);

}  // namespace riomaster
