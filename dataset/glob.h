#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace riomaster {

struct GlobOptions {
  // If set, a resolved folder: relative patterns start there, nothing outside it is looked at, and
  // the paths returned have their symlinks resolved.
  std::string root;
  std::function<bool()> interrupted;
};

// How closely a pattern has named a file: outright, as `*.json` does, or as `*` or a folder does.
enum class Match { kOutright, kByExtension, kLoose };

struct FileList {
  std::vector<std::string> files;        // Absolute, sorted, and each file once.
  std::map<std::string, Match> matches;  // One that is not here is named outright.
};

struct GlobResult : FileList {
  std::vector<std::string> problems;  // One line each.
  std::vector<std::string> warnings;
  bool left_root = false;  // Whether a problem is a path outside `root`.
};

// Each of `lists` is patterns separated by commas. docs/data.md has the syntax, and says which
// files beside the data are passed over.
GlobResult Glob(const std::vector<std::string>& lists, const GlobOptions& options = {});

// Whether `path` exists and, with its symlinks resolved, is in the resolved folder `root`.
bool LeadsInto(const std::string& path, const std::string& root);

}  // namespace riomaster
