#pragma once

// A dataset that its user reads by index, such as one of PyTorch's. Only its length is known here.

#include <memory>

#include "dataset/dataset.h"

namespace riomaster {

// It has one file with no name, whose records are the indices in decimal, and at most 2^16 tasks.
std::shared_ptr<const Dataset> IndicesUpTo(uint64_t length);

}  // namespace riomaster
