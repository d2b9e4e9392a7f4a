#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/load.h"
#include "io/retry_budget.h"

namespace riomaster {

// Indexes what the globs match, through a cache in the user's cache folder. The processes of a
// machine take turns, so only the first reads the files. Long work shows its progress. The cache
// and the warnings of `options` are replaced.
StatusOr<std::shared_ptr<const Dataset>> IndexOnThisMachine(const std::vector<std::string>& globs,
                                                            LoadOptions options,
                                                            const RetryBudget& budget);

}  // namespace riomaster
