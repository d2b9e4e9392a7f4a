#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataset/load.h"
#include "io/patience.h"

namespace riomaster {

// Indexes what the globs match, through a cache in the user's cache folder. The processes of a
// machine take turns, so only the first reads the files. Long work shows its progress.
StatusOr<std::shared_ptr<const Dataset>> IndexOnThisMachine(const std::vector<std::string>& globs,
                                                            const std::string& format,
                                                            const Patience& patience);

}  // namespace riomaster
