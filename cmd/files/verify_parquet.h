#pragma once

#include <span>
#include <string>

#include "riomaster/status.h"

namespace riomaster {

// Has Python read the files, and report on each as `verify` does. That is the Python which has
// started this program, or else python3.
Status VerifyParquet(std::span<const std::string> paths);

}  // namespace riomaster
