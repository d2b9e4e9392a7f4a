#pragma once

// The verbs that work on files.

#include "cmd/program.h"

namespace riomaster {

Status Info(Arguments arguments);
Status Cat(Arguments arguments);
Status Verify(Arguments arguments);

Status Pack(Arguments arguments);
Status Generate(Arguments arguments);
Status Convert(Arguments arguments);
Status Index(Arguments arguments);
Status Pictures(Arguments arguments);

// Does for URLs what the shell does for files.
StatusOr<std::vector<std::string>> ExpandUrls(std::span<const std::string> paths);
// The same for all globs and folders, as a loader does.
StatusOr<std::vector<std::string>> ExpandGlobs(std::span<const std::string> paths);

Status PrintLine(const std::string& line);

}  // namespace riomaster
