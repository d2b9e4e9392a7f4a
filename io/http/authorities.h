#pragma once

#include <string>

namespace riomaster {

// The file in which this system keeps the authorities that it trusts, or empty if it has none.
// `built_in` is libcurl's, which is right only on the system that built it. A wheel goes to others.
std::string FindSystemAuthorities(const char* built_in);

}  // namespace riomaster
