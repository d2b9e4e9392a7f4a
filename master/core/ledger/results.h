#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <string>
#include <tuple>

#include "master/core/ledger/roster.h"

namespace riomaster {

// One row for each trainer and pass of a dataset. Past a bound, the oldest go.
class Results {
 public:
  explicit Results(const std::vector<ResultRow>& rows = {});

  // Adds the row if there is none. It lasts until the next call.
  ResultRow& Row(Trainer& trainer, const std::string& dataset, uint64_t pass, uint64_t clock_ms);
  const std::deque<ResultRow>& rows() const { return rows_; }

 private:
  using Key = std::tuple<std::string, std::string, uint64_t>;
  void Add(ResultRow row);

  std::deque<ResultRow> rows_;
  uint64_t dropped_ = 0;  // Rows are numbered from the first that there ever was.
  absl::flat_hash_map<Key, uint64_t> numbers_;
};

}  // namespace riomaster
