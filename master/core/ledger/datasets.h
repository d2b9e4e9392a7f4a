#pragma once

#include <memory>
#include <string>
#include <vector>

#include "master/core/ledger/journal.h"

namespace riomaster {

// A name that is in use must have the same files, or if it grows, the same globs.
Status AddDataset(Journal& journal, const std::string& name, std::shared_ptr<const Dataset> data,
                  bool from_flag, const SetDatasetRequest& asked = {});
StatusOr<DropDatasetReply> DropDataset(Journal& journal, const DropDatasetRequest& request);

}  // namespace riomaster
