#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "master/server/master.h"

namespace riomaster {

struct Startup {
  std::vector<Change> history;  // With its datasets indexed.
  size_t stored_bytes = 0;
  std::map<std::string, std::shared_ptr<const Dataset>>
      new_datasets;  // Of flags, and not yet stored.
};

// Loads the store, which may be null, and indexes the datasets. It refuses any that differs from
// the stored one, and writes nothing to the store.
StatusOr<Startup> Prepare(const MasterOptions& options, Store* store, LoadProgress& progress);

// Indexes the files of a SetDataset. Errors are the protocol's.
StatusOr<std::shared_ptr<const Dataset>> LoadUnderRoot(const std::vector<std::string>& globs,
                                                       const MasterOptions& options,
                                                       LoadProgress& progress);

}  // namespace riomaster
