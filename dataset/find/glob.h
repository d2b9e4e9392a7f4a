#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dataset/find/name_pattern.h"
#include "io/store/object_store.h"

namespace riomaster {

struct GlobOptions {
  // If set, a resolved folder or a URL: relative patterns start there, nothing outside it is looked
  // at, and the paths returned have their symlinks resolved.
  std::string root;
  std::function<bool()> interrupted;
  bool grows = false;  // A pattern that lacks files is no problem, while another has some.
};

struct Matched {
  Match match = Match::kOutright;
  uint32_t pattern = 0;    // Which of FileList::patterns.
  bool set_aside = false;  // It lies in a folder such as _tmp, which the pattern does not ask for.
};

struct FileList {
  std::vector<std::string> files;  // Absolute, sorted, and each file once.
  std::vector<Matched> matches;    // For each file, or none if all are named outright.
  std::map<std::string, ObjectVersion> versions;  // Of objects, as far as they are known.
  std::vector<std::string> patterns;              // The last name of each alternative.
};

struct GlobResult : FileList {
  std::vector<std::string> problems;  // One line each.
  std::vector<std::string> warnings;
  std::vector<std::string> unmatched;  // With `grows`: problems only for a job that is new.
  bool left_root = false;              // Whether a problem is a path outside `root`.
};

// Each of `lists` is patterns separated by commas. docs/data.md has the syntax, and says which
// files beside the data are passed over. It waits for storage with the thread's RetryBudget.
GlobResult Glob(const std::vector<std::string>& lists, const GlobOptions& options = {});

// Whether `path` lies under the URL `root`, or exists and, with its symlinks resolved, is in the
// resolved folder `root`.
bool LeadsInto(const std::string& path, const std::string& root);

}  // namespace riomaster
