#pragma once

#include <span>
#include <string>

#include "riomaster/status.h"

namespace riomaster {

using Arguments = std::span<const std::string>;

// The body of a main(). Each line of an error goes to stderr behind the program's name.
int RunProgram(std::string_view name, int argc, char** argv, Status (*run)(Arguments));

// A line on stderr, behind the program's name.
void Warn(const std::string& line);

// The program's name, and the verb that it runs if it has any.
std::string CommandName();

struct Verb {
  std::string_view name;
  std::string_view help;
  Status (*run)(Arguments);
};

// Runs the verb that the first argument names. `about` opens the help.
Status RunVerb(std::string_view about, std::span<const Verb> verbs, Arguments arguments);

}  // namespace riomaster
