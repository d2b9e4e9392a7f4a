#pragma once

#include <functional>
#include <string>
#include <vector>

namespace riomaster {

struct GlobOptions {
  // If set, a resolved folder: relative patterns start there, nothing outside it is looked at, and
  // the paths returned have their symlinks resolved.
  std::string root;
  std::function<bool()> interrupted;
};

struct GlobResult {
  std::vector<std::string> files;     // Absolute, sorted, and each file once.
  std::vector<std::string> problems;  // One line each.
  std::vector<std::string> warnings;
  bool left_root = false;  // Whether a problem is a path outside `root`.
};

// Each of `lists` is patterns separated by commas. docs/data.md has the syntax, and says which
// files beside the data are passed over.
GlobResult Glob(const std::vector<std::string>& lists, const GlobOptions& options = {});

}  // namespace riomaster
