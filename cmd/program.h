#pragma once

#include <span>
#include <string>

#include "riomaster/status.h"

namespace riomaster {

using Arguments = std::span<const std::string>;

// The body of a main(). Each line of an error goes to stderr behind the program's name.
int RunProgram(std::string_view name, int argc, char** argv, Status (*run)(Arguments));

}  // namespace riomaster
