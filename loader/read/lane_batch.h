#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/schedule/damage_log.h"
#include "riomaster/lane_loader.h"

namespace riomaster {

struct LaneBatch::Contents {
  // A file, as one pass meets it.
  struct File {
    std::string path;
    std::string format;
    std::string source;
    uint64_t pass;
    uint64_t key;
  };
  struct Origin {
    std::shared_ptr<const File> file;
    uint64_t index;  // In the file.
    uint64_t task;
    uint64_t position;
  };

  std::vector<Origin> origins;
  std::vector<LaneDamage> damage;  // That begins in this step.
  uint64_t end = 0;                // The position after the step.
  uint64_t generation = 0;         // Of the loader's reader.
};

}  // namespace riomaster
