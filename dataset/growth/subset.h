#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset.h"

namespace riomaster {

// Finds the files of an earlier dataset among those of `data`, which may have more by now. The
// result has their places in data.files(), ascending.
//
// Their paths may be unknown or have changed. It then tries the oldest files, a run of neighbours,
// and for about a second any other choice. `then` confirms each guess.
std::optional<std::vector<size_t>> FindEarlierFiles(const Dataset& data,
                                                    const DatasetIdentity& then,
                                                    const std::vector<std::string>& paths);

}  // namespace riomaster
