#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "master/core/ledger/journal.h"
#include "protocol/overview.h"

namespace riomaster {

// The latest stats of each process of a loader. They are not stored.
class LoaderBoard {
 public:
  explicit LoaderBoard(Journal& journal) : journal_(journal) {}

  Status Take(const LoaderStats& stats);
  // Call it often. A rank that falls silent is a loss.
  void ForgetOld();
  void Clear() { entries_.clear(); }
  // By dataset.
  std::vector<LoaderSummary> Summaries() const;

 private:
  struct Entry {
    LoaderStats stats;
    std::string owner;  // Of the dataset, then.
    Time until;
  };

  // Null if the entry is of an earlier run.
  const DatasetState* DatasetOf(const Entry& entry) const;

  Journal& journal_;
  absl::flat_hash_map<std::string, Entry> entries_;
  Time swept_ = journal_.now();
};

}  // namespace riomaster
