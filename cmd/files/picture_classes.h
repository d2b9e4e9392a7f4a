#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "riomaster/status.h"

namespace riomaster {

// Which folder gives each picture its class, and which number that has.
struct PictureClasses {
  // `folder` is absolute. `pictures` are all that it holds, at any depth.
  static StatusOr<PictureClasses> Of(const std::filesystem::path& folder,
                                     const std::vector<std::string>& pictures);
  std::string ClassOf(const std::filesystem::path& picture) const;

  std::filesystem::path folder;
  bool by_top_folder = false;      // Or else by the picture's own.
  std::vector<std::string> names;  // Sorted.
};

// The folder of the training split, if `folder` is named as another split and lies beside it.
std::filesystem::path TrainingFolderBeside(const std::filesystem::path& folder);

}  // namespace riomaster
