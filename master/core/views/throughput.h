#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "master/core/ledger/state.h"
#include "master/core/options.h"

namespace riomaster {

// How many records of each dataset were consumed in each of the last seconds.
class Throughput {
 public:
  explicit Throughput(Time now) : sampled_(now) {}

  // Call it often. It takes one sample a second.
  void Sample(const State& state, Time now);
  // The oldest first.
  std::vector<uint64_t> Of(const std::string& dataset) const;

 private:
  std::map<std::string, std::deque<uint64_t>> samples_;  // Of DatasetState::consumed.
  Time sampled_;
};

}  // namespace riomaster
