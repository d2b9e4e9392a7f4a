#pragma once

// How a dataset gets other files, under --grow. The server lists them, and the core decides when
// they count.

#include <memory>
#include <string>

#include "master/core/ledger/journal.h"

namespace riomaster {

// The dataset's files as they were with that identity. If they are not found, or if it does not
// grow, those of its pass. `search` is as for EarlierDataset().
std::shared_ptr<const Dataset> FilesWith(const DatasetState& dataset,
                                         const DatasetIdentity& identity, bool search = true);
// Starts the dataset's pass over on `data`, unless it has those files already.
void UseFiles(Journal& journal, const DatasetState& dataset, std::shared_ptr<const Dataset> data);

// `data` is null if the listing has failed. It opens the next pass if `wanted` still holds.
void TakeListing(Journal& journal, const ListingWanted& wanted,
                 std::shared_ptr<const Dataset> data);

// Whether the request should only be handled after a listing.
bool NeedsListing(const Journal& journal, const ChooseFilesRequest& request);
StatusOr<GetCheckpointReply> ChooseFiles(Journal& journal, const ChooseFilesRequest& request);

}  // namespace riomaster
