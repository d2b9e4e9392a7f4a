#pragma once

// How a master starts when files of a growing dataset's pass are gone. The log is replayed on a
// stand-in, which has tasks of the same sizes and no files.

#include <memory>
#include <vector>

#include "master/core/ledger/state.h"

namespace riomaster {

std::shared_ptr<const Dataset> WithoutFiles(const DatasetAdded& stored);

// Adds the changes that move the dataset from its stand-in to the files that it has now. Returns
// false if independent trainers are in the middle of its pass.
bool MoveToPresentFiles(const std::string& name, std::vector<Change>& history);

}  // namespace riomaster
