#pragma once

// The files that the arguments of a command stand for.

#include <span>
#include <string>
#include <vector>

#include "dataset/find/file_kind.h"

namespace riomaster {

struct ChosenFiles {
  std::vector<MatchedFile> files;  // In the order of the arguments.
  Status objection;                // Why a loader would not take those of some argument.
};

// A file stands for itself, and a folder, a glob or an index file for what a loader would read.
StatusOr<ChosenFiles> ChooseFilesOf(std::span<const std::string> arguments,
                                    const std::string& format);

// Does for URLs what the shell does for files.
StatusOr<std::vector<std::string>> ExpandUrls(std::span<const std::string> paths);

}  // namespace riomaster
