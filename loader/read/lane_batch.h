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

  // What a view wants of a record.
  struct Part {
    uint32_t item = 0;    // In the batch.
    uint32_t number = 0;  // As it was measured. 0 if its source has no view.
    uint32_t begin = 0;   // These two as in a Slice.
    uint32_t end = 1;
  };

  std::vector<Origin> origins;
  std::vector<Part> parts;         // Of the records up to the last that is of a view.
  uint32_t items = 0;              // Of views.
  std::vector<LaneDamage> damage;  // That begins in this step.
  uint64_t end = 0;                // The position after the step.
  uint64_t generation = 0;         // Of the loader's reader.
};

}  // namespace riomaster
