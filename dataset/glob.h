#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dataset/name_pattern.h"
#include "io/objects.h"

namespace riomaster {

struct GlobOptions {
  // If set, a resolved folder or a URL: relative patterns start there, nothing outside it is looked
  // at, and the paths returned have their symlinks resolved.
  std::string root;
  std::function<bool()> interrupted;
  bool grows = false;  // A pattern that lacks files is only a warning, while another has some.
};

struct FileList {
  std::vector<std::string> files;                 // Absolute, sorted, and each file once.
  std::map<std::string, Match> matches;           // One that is not here is named outright.
  std::map<std::string, ObjectVersion> versions;  // Of objects, as far as they are known.
};

struct GlobResult : FileList {
  std::vector<std::string> problems;  // One line each.
  std::vector<std::string> warnings;
  bool left_root = false;  // Whether a problem is a path outside `root`.
};

// Each of `lists` is patterns separated by commas. docs/data.md has the syntax, and says which
// files beside the data are passed over. It waits for storage with the thread's Patience.
GlobResult Glob(const std::vector<std::string>& lists, const GlobOptions& options = {});

// Whether `path` lies under the URL `root`, or exists and, with its symlinks resolved, is in the
// resolved folder `root`.
bool LeadsInto(const std::string& path, const std::string& root);

}  // namespace riomaster
