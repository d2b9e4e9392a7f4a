#pragma once

// The simulation must show that it catches bugs, so the tests build it once more with some planted
// (tests/simulation/CMakeLists.txt). In every other build this macro is the word `false`.

#ifdef RIOMASTER_PLANT_BUGS

#include <cstdlib>
#include <string_view>

namespace riomaster {

inline bool IsPlanted(std::string_view bug) {
  static const char* const chosen = std::getenv("PLANTED_BUG");
  return chosen != nullptr && bug == chosen;
}

}  // namespace riomaster

#define RIO_PLANTED_BUG(name) ::riomaster::IsPlanted(#name)
#else
#define RIO_PLANTED_BUG(name) false
#endif
