#pragma once

// The part of a glob's syntax that stands between two slashes.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace riomaster {

// How closely a pattern has named a file: outright, as `*.json` does, or as `*` or a folder does.
enum class Match { kOutright, kByExtension, kLoose };

inline bool IsWild(std::string_view pattern) {
  return pattern.find_first_of("*?[\\") != std::string_view::npos;
}

// `pattern` is wild. It passes over hidden names, and what writers leave beside their data.
std::optional<Match> MatchName(const std::string& pattern, const std::string& name);

// Whether a folder of `path` is a writer's own, as _tmp is, and none of `patterns` asks for it.
bool IsSetAside(std::string_view path, const std::vector<std::string>& patterns);

}  // namespace riomaster
