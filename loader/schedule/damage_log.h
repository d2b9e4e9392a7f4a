#pragma once

#include <string>
#include <vector>

#include "riomaster/checkpoint.h"

namespace riomaster {

// Consecutive records of a lane that damage has cost.
struct LaneDamage {
  uint64_t position = 0;  // Of the first.
  uint64_t stride = 1;    // Between their positions.
  SkippedRun skipped;
  uint64_t source = 0;
  uint64_t pass = 0;
  std::string path;
};
BOOST_DESCRIBE_STRUCT(LaneDamage, (), (position, stride, skipped, source, pass))

// Damage that is known, and that a state only counts as far as its position has come.
class DamageLog {
 public:
  void Add(LaneDamage damage) { open_.push_back(std::move(damage)); }
  const std::vector<LaneDamage>& open() const { return open_; }

  // Takes out the runs that lie wholly before `position`.
  std::vector<LaneDamage> TakePassed(uint64_t position);
  // The parts of the runs that lie before it.
  std::vector<LaneDamage> Reached(uint64_t position) const;

 private:
  std::vector<LaneDamage> open_;
};

}  // namespace riomaster
