#pragma once

// Requests see a copy of the environment, since getenv() on their threads would crash if the
// program set a variable at that moment.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace riomaster {

struct Environment {
  std::vector<std::string> entries;  // NAME=VALUE

  // The first of them that is set and not blank, trimmed, or else "".
  std::string Get(std::initializer_list<std::string_view> names) const;
};

// Takes a new copy for the whole process. Call it on the user's thread, when a reader is made.
void NoteEnvironment();
// The last copy. The first call takes one if there is none.
std::shared_ptr<const Environment> NotedEnvironment();

}  // namespace riomaster
