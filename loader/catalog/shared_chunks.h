#pragma once

#include <memory>

#include "dataset/dataset.h"

namespace riomaster {

// The same dataset, with a large table of chunks in one mapped file that all the ranks of a machine
// share. If no such file can be had, the dataset keeps its own table.
std::shared_ptr<const Dataset> ShareChunks(std::shared_ptr<const Dataset> data);

}  // namespace riomaster
