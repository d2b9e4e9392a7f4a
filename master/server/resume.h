#pragma once

#include <memory>

#include "master/core/ledger/change.h"

namespace riomaster {

// The stored dataset, out of the files that were `found` for it now. A job keeps the files that it
// began with, so any others are left out, and are no loss. The error says what differs.
StatusOr<std::shared_ptr<const Dataset>> ResumeDataset(const DatasetAdded& stored,
                                                       std::shared_ptr<const Dataset> found,
                                                       bool skip_bad_files);

}  // namespace riomaster
