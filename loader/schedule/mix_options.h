#pragma once

#include <string>
#include <vector>

#include "riomaster/checkpoint.h"

namespace riomaster {

struct MixPart {
  std::string name;  // Without `files`, a dataset of the master.
  double weight = 0;
  std::vector<std::string> files;
  std::string format;
  Run arc;
};

// Checks the parts, sorts them by name, scales their weights to a sum of 1, and sets their arcs.
StatusOr<std::vector<MixPart>> Apportion(std::vector<MixPart> parts);

}  // namespace riomaster
