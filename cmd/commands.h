#pragma once

// What the programs in cmd/main are made of.

#include <vector>

#include "cmd/program.h"

namespace riomaster {

Status Serve(Arguments arguments);
Status ReadShare(Arguments arguments);
Status ShowStatus(Arguments arguments);
Status ShowCache(Arguments arguments);
// The process becomes Python, unless that fails.
Status MapInPython(Arguments arguments);

std::vector<Verb> FileVerbs();

}  // namespace riomaster
