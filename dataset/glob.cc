#include "dataset/glob.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <clocale>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "base/text.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxPatternBytes = 4096;
constexpr size_t kMaxAlternatives = 100000;

// Calls `visit(index, character, depth)` for each unescaped character outside [...]. A brace has
// the depth of what is around it.
void ForEachSyntax(std::string_view text, const std::function<void(size_t, char, int)>& visit) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (const size_t close = text[i] == '[' ? text.find_first_of("]/", i + 2) : text.size();
               close < text.size() && text[close] == ']') {
      i = close;
    } else {
      if (text[i] == '}' && depth > 0) --depth;
      visit(i, text[i], depth);
      if (text[i] == '{') ++depth;
    }
  }
}

std::vector<std::string> SplitAtCommas(std::string_view text) {
  std::vector<std::string> pieces;
  size_t begin = 0;
  ForEachSyntax(text, [&](size_t i, char c, int depth) {
    if (c != ',' || depth > 0) return;
    pieces.emplace_back(Trim(text.substr(begin, i - begin)));
    begin = i + 1;
  });
  pieces.emplace_back(Trim(text.substr(begin)));
  return pieces;
}

// Stops once there are more than kMaxAlternatives.
void ExpandBraces(const std::string& pattern, std::vector<std::string>& out) {
  size_t open = pattern.size();
  size_t close = pattern.size();
  ForEachSyntax(pattern, [&](size_t i, char c, int depth) {
    if (depth > 0 || close < pattern.size()) return;
    if (c == '{') open = i;
    if (c == '}' && open < i) close = i;
  });
  if (close == pattern.size()) {
    out.push_back(pattern);
    return;
  }
  for (const std::string& choice : SplitAtCommas(pattern.substr(open + 1, close - open - 1))) {
    if (out.size() > kMaxAlternatives) return;
    ExpandBraces(pattern.substr(0, open) + choice + pattern.substr(close + 1), out);
  }
}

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
         name.starts_with("_started_");
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

struct Found {
  fs::path path;  // As the user named it.
  fs::path real;  // With symlinks resolved.
  bool folder = false;
};

class Walker {
 public:
  explicit Walker(const GlobOptions& options) : options_(options) {}

  void AddList(const std::string& list) {
    if (list.find(',') != std::string::npos && Exists(list)) {
      AddPattern(list);
      return;
    }
    for (const std::string& pattern : SplitAtCommas(list)) {
      if (!pattern.empty()) AddPattern(pattern);
    }
  }

  GlobResult Finish() {
    for (auto& [real, path] : found_) result_.files.push_back(std::move(path));
    std::ranges::sort(result_.files);
    if (result_.files.empty() && result_.problems.empty())
      result_.problems.emplace_back("no pattern given");
    return std::move(result_);
  }

 private:
  // A relative pattern starts in this folder, whose own name is never a pattern.
  fs::path Base(std::string& pattern) const {
    const char* home = std::getenv("HOME");
    if (!options_.root.empty()) return options_.root;
    if (!pattern.starts_with("~/") || home == nullptr) return fs::current_path();
    pattern.erase(0, 2);
    return home;
  }

  bool Exists(std::string name) const {
    const fs::path base = Base(name);
    std::error_code ignored;
    return fs::exists(base / name, ignored);
  }

  void AddPattern(const std::string& pattern) {
    // A name that exists is meant as it is, whatever characters it has.
    const bool literal = Exists(pattern);
    std::vector<std::string> alternatives;
    if (literal) {
      alternatives.push_back(pattern);
    } else if (pattern.size() <= kMaxPatternBytes) {
      ExpandBraces(pattern, alternatives);
    }
    if (alternatives.empty() || alternatives.size() > kMaxAlternatives ||
        pattern.find('\0') != std::string::npos) {
      result_.problems.push_back(
          fmt::format("'{}': a pattern may have {} bytes, {} alternatives and no NUL",
                      Shorten(pattern, 80), kMaxPatternBytes, kMaxAlternatives));
      return;
    }
    const size_t before = matches_ + result_.problems.size();
    std::optional<std::string> barren;
    for (std::string& alternative : alternatives) {
      const fs::path base = Base(alternative);
      std::vector<Step> steps;
      for (const fs::path& name : base / alternative) {
        if (!name.empty() && name != "." && name != "/") steps.push_back({name, false});
      }
      // The steps that come from the base stay literal.
      const fs::path own(alternative);
      auto count = std::ranges::count_if(
          own, [](const fs::path& name) { return !name.empty() && name != "." && name != "/"; });
      for (auto step = steps.rbegin(); count > 0 && !literal; ++step, --count) {
        step->wild = step->name.find_first_of("*?[\\") != std::string::npos;
      }
      visited_.clear();
      const size_t found = matches_;
      Walk({"/", "/", true}, steps);
      if (matches_ == found) barren = alternative;
    }
    if (matches_ + result_.problems.size() == before) {
      result_.problems.push_back(fmt::format("'{}' matches no data file{}", pattern,
                                             pattern.find("://") == std::string::npos
                                                 ? ""
                                                 : ": only mounted file systems can be read"));
    } else if (barren) {
      result_.warnings.push_back(
          fmt::format("'{}' of '{}' matches no data file", *barren, pattern));
    }
  }

  struct Step {
    std::string name;
    bool wild;
  };

  void Walk(const Found& at, std::span<const Step> steps) {
    if (!at.folder) {
      if (steps.empty()) AddFile(at);
      return;
    }
    // Symlinks and repeated ** may lead here again.
    if (!visited_.emplace(at.real.native(), steps.size()).second) return;
    if (steps.empty()) {
      ForEachChild(at, "*", [&](const Found& child) { Walk(child, steps); });
    } else if (!steps[0].wild) {
      WalkNamed(at, steps);
    } else if (steps[0].name == "**") {
      Walk(at, steps.subspan(1));
      ForEachChild(
          at, "*", [&](const Found& child) { Walk(child, steps); }, /*folders_only=*/true);
    } else {
      const auto rest = steps.subspan(1);
      ForEachChild(
          at, steps[0].name, [&](const Found& child) { Walk(child, rest); }, !rest.empty());
    }
  }

  void WalkNamed(const Found& at, std::span<const Step> steps) {
    const std::string& name = steps[0].name;
    std::error_code error;
    const fs::path real = fs::weakly_canonical(at.real / name, error);
    const fs::path path = name == ".." ? real : at.path / name;
    // The way to the root may lead through its parents.
    const bool towards_root = !error && steps.size() > 1 && IsWithin(options_.root, real);
    if (!towards_root && !Allowed(path, error ? at.real / name : real)) return;
    const fs::file_status status = fs::status(at.real / name, error);
    if (status.type() == fs::file_type::not_found) return;
    if (error) return Problem(path, error);
    Walk({path, real, is_directory(status)}, steps.subspan(1));
  }

  void ForEachChild(const Found& at, const std::string& pattern,
                    const std::function<void(const Found&)>& visit, bool folders_only = false) {
    if (!Allowed(at.path, at.real) || (options_.interrupted && options_.interrupted())) return;
    std::vector<Found> children;
    std::error_code error;
    for (fs::directory_iterator it(at.real, error), end; it != end && !error; it.increment(error)) {
      const std::string name = it->path().filename();
      // A pattern that itself ends like a companion asks for it.
      if (!Matches(pattern, name) || (IsCompanion(name) && !IsCompanion(pattern))) continue;
      std::error_code broken;  // A dangling link is reported when it is opened.
      Found child{at.path / name, it->path(), it->is_directory(broken)};
      if (folders_only && !child.folder) continue;
      if (it->is_symlink(broken)) {
        if (fs::path real = fs::canonical(child.real, broken); !broken) child.real = real;
        if (!Allowed(child.path, broken ? fs::path() : child.real)) continue;
      }
      children.push_back(std::move(child));
    }
    if (error) Problem(at.path, error);
    // Which of a folder's names is used must not depend on the file system's order.
    std::ranges::sort(children, {},
                      [](const Found& entry) -> const std::string& { return entry.path.native(); });
    for (const Found& child : children) visit(child);
  }

  void AddFile(const Found& file) {
    ++matches_;
    const std::string& path = options_.root.empty() ? file.path.native() : file.real.native();
    const auto [known, added] = found_.emplace(file.real, path);
    if (!added) known->second = std::min(known->second, path);
  }

  bool Allowed(const fs::path& path, const fs::path& real) {
    if (options_.root.empty() || IsWithin(real, options_.root)) return true;
    result_.problems.push_back(fmt::format("{}: it leads outside --data_root", path.native()));
    result_.left_root = true;
    return false;
  }

  void Problem(const fs::path& path, const std::error_code& error) {
    result_.problems.push_back(fmt::format("{}: cannot read: {}", path.native(), error.message()));
  }

  const GlobOptions& options_;
  std::map<std::string, std::string> found_;  // From resolved paths to named ones.
  std::set<std::pair<std::string, size_t>> visited_;
  size_t matches_ = 0;
  GlobResult result_;
};

}  // namespace

GlobResult Glob(const std::vector<std::string>& lists, const GlobOptions& options) {
  Walker walker(options);
  for (const std::string& list : lists) walker.AddList(list);
  return walker.Finish();
}

}  // namespace riomaster
