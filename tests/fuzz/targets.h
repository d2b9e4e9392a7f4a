#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace riomaster {

// By name. Each takes any bytes, and ends the process if the product breaks an invariant on them.
// Its inputs are kept in corpus/<name>, and the unit tests run them all.
const std::map<std::string, std::function<void(std::string_view)>>& FuzzTargets();

}  // namespace riomaster
