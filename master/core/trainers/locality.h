#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "master/core/ledger/pass.h"
#include "master/core/ledger/roster.h"

namespace riomaster {

// Finds the tasks that are local to a trainer, within one pass. Files are sorted by path, so the
// tasks under a prefix are a range, and a cursor passes over each of them once.
class Locality {
 public:
  // As Pass::Next, with local parts first. `trainer` must have local paths.
  Part Next(const Dataset& data, const Pass& pass, const Trainer& trainer);

 private:
  struct Cursor {
    Run tasks;
    uint64_t passed = 0;
  };
  Cursor& CursorOf(const Dataset& data, const std::string& prefix);

  absl::flat_hash_map<std::string, Cursor> cursors_;
};

}  // namespace riomaster
