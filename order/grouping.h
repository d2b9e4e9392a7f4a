#pragma once

// Divides a dataset into groups: large enough for full rows and even batches, and small enough for
// a rank to hold many. States depend on the exact result.

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "order/groups.h"
#include "order/regroup.h"

namespace riomaster {

struct StoredChunk {
  uint64_t records;
  uint64_t bytes;
};

struct Grouping {
  std::vector<Group> groups;
  uint64_t items = 0;
  double used = 0;  // The lengths in all items.
  uint64_t too_long = 0;
  uint64_t lost = 0;
  std::optional<uint64_t> refused;  // The first record that is too long for the rule.
  // A few records that tell these numbers from others, however rare the kept or the left out are.
  std::vector<uint64_t> telling;
};

using ReadNumbers = absl::FunctionRef<StatusOr<std::vector<uint32_t>>(Run records)>;

// Without `chunks`, the records are read by index, and a group may begin anywhere.
StatusOr<Grouping> DivideIntoGroups(const ViewRule& rule, uint64_t records,
                                    const std::vector<StoredChunk>& chunks, ReadNumbers read);

}  // namespace riomaster
