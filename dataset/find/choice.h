#pragma once

// Which of the files that globs match are a dataset.

#include <functional>
#include <string>
#include <vector>

#include "dataset/find/file_kind.h"
#include "dataset/load.h"

namespace riomaster {

// Leaves in `files` those that the dataset is meant to have, with those that index files list in
// their place. If they are no sound dataset, it fails, but takes out the side files all the same.
Status ChooseAmong(std::vector<MatchedFile>& files, const FileList& list,
                   const LoadOptions& options);

// Once they are indexed: refuses token files whose ends, too short for a record, are many tokens.
Status CheckTails(const std::vector<MatchedFile>& files, const LoadOptions& options);

}  // namespace riomaster
