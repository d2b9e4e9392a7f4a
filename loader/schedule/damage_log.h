#pragma once

#include <string>
#include <vector>

#include "order/loader_state.h"

namespace riomaster {

// Consecutive records of a lane that damage has cost.
struct LaneDamage {
  uint64_t position = 0;  // Of the first, in the last cut.
  SkippedRun skipped;
  std::string path;
  std::string source;
  uint64_t pass = 0;
};
BOOST_DESCRIBE_STRUCT(LaneDamage, (), (position, skipped, source, pass))

// Damage that is known, and that a state only counts as far as its position has come.
class DamageLog {
 public:
  void Add(LaneDamage damage) { open_.push_back(std::move(damage)); }
  size_t size() const { return open_.size(); }
  uint64_t records() const;

  // Takes out the runs that `cut` has passed.
  std::vector<SkippedRun> TakePassed(const Cut& cut);
  // The parts of the runs that it has reached.
  std::vector<SkippedRun> Reached(const Cut& cut) const;

 private:
  std::vector<LaneDamage> open_;
};

}  // namespace riomaster
