#include "dataset/find/name_pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>

namespace riomaster {
namespace {

bool Matches(const std::string& pattern, const std::string& name) {
  // So that ? and [] take characters rather than bytes, whatever the process's locale.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(utf8);
  const bool matches = ::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0;
  ::uselocale(before);
  return matches;
}

// What writers leave beside their data.
bool IsCompanion(std::string_view name) {
  return name.ends_with(".idx") || name.ends_with(".crc") || name == "_SUCCESS" ||
         name == "_temporary" || name == "master-state" || name.starts_with("_committed_") ||
         name.starts_with("_started_") || name == "_parts" || name == "_schema.arrow" ||
         (name.starts_with("_job") && name.ends_with(".json"));
}

}  // namespace

std::optional<Match> MatchName(const std::string& pattern, const std::string& name) {
  // A pattern that itself ends like a companion asks for it.
  if (!Matches(pattern, name) || (IsCompanion(name) && !IsCompanion(pattern))) return std::nullopt;
  const size_t dot = name.rfind('.');
  return dot != std::string::npos && pattern.ends_with(name.substr(dot)) ? Match::kByExtension
                                                                         : Match::kLoose;
}

bool IsSetAside(std::string_view path, const std::vector<std::string>& patterns) {
  for (size_t at = 0, end = 0; (end = path.find('/', at)) != std::string_view::npos; at = end + 1) {
    if (path[at] != '_') continue;
    const std::string name(path.substr(at, end - at));
    const auto asks = [&](const std::string& pattern) {
      return pattern == name || (pattern.starts_with('_') && Matches(pattern, name));
    };
    const bool is_partition = name.find('=') != std::string::npos;
    if (!is_partition && std::ranges::none_of(patterns, asks)) return true;
  }
  return false;
}

}  // namespace riomaster
