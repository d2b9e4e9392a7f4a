#include "dataset/find/splits.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dataset/find/shard_names.h"

namespace riomaster {
namespace {

constexpr std::string_view kTrain = "train";

std::string_view SplitOfWord(std::string_view word) {
  for (const std::string_view ending : {"set", "data"}) {
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  if (word == "train" || word == "training") return kTrain;
  if (word == "test" || word == "testing") return "test";
  for (const char* name : {"val", "valid", "validation", "dev", "eval", "evaluation"}) {
    if (word == name) return "validation";
  }
  return "";
}

bool SaysNothing(const std::string& word) {
  static const std::set<std::string> words = {
      "of",     "part", "shard", "split",    "set",        "data", "k",
      "m",      "full", "all",   "matched",  "mismatched", "json", "jsonl",
      "ndjson", "gz",   "zst",   "parquet",  "tar",        "tgz",  "rio",
      "bin",    "npy",  "txt",   "tfrecord", "tfrecords",  "rec",  "index"};
  return words.contains(word);
}

bool IsNumberOrHash(std::string_view word) {
  return std::ranges::all_of(word, absl::ascii_isdigit) ||
         (word.size() >= 8 && std::ranges::all_of(word, absl::ascii_isxdigit));
}

// A file's or a folder's name, taken apart.
struct SplitName {
  explicit SplitName(std::string_view name) {
    for (size_t at = 0, end = 0; at < name.size(); at = end) {
      end = std::find_if_not(name.begin() + at, name.end(), absl::ascii_isalnum) - name.begin();
      if (end == at) {
        pattern += name[end++];
      } else if (IsNumberOrHash(name.substr(at, end - at))) {
        pattern += '*';
      } else {
        end = at + Add(name.substr(at, end - at));
      }
    }
    // As in topic=train, but not split=train.
    const bool is_partition = name.find('=') != std::string_view::npos;
    if (is_partition && !before.empty() && before.back() != "subset") split = "";
  }

  // Takes the letters at the start, and says how many there were.
  size_t Add(std::string_view text) {
    size_t letters = std::ranges::find_if(text, absl::ascii_isdigit) - text.begin();
    for (size_t i = 1; i < letters; ++i) {
      if (absl::ascii_islower(text[i - 1]) && absl::ascii_isupper(text[i])) letters = i;
    }
    const size_t taken =
        letters > 0 ? letters : std::ranges::find_if(text, absl::ascii_isalpha) - text.begin();
    const std::string word = absl::AsciiStrToLower(std::string(text.substr(0, letters)));
    pattern += letters > 0 ? text.substr(0, taken) : "*";
    if (split.empty() && !SplitOfWord(word).empty()) {
      split = SplitOfWord(word);
    } else if (letters > 0 && !SaysNothing(word)) {
      (split.empty() ? before : after).push_back(word);
    }
    return taken;
  }

  bool is_bare() const { return before.empty() && after.empty(); }

  // Whether the two differ in their split as the names of one dataset do.
  bool IsLike(const SplitName& other) const {
    if (before == other.before && (!before.empty() || after == other.after)) return true;
    const SplitName& longer = is_bare() ? other : *this;
    return (is_bare() || other.is_bare()) &&
           (longer.after.empty() || (longer.before.empty() && longer.after.size() == 1));
  }

  std::string_view split;
  std::vector<std::string> before;  // Its other words.
  std::vector<std::string> after;
  std::string pattern;  // With * for each number.
};

// The names in one folder that have a split in them, by the pattern that matches their files.
using Folder = std::map<std::string, SplitName>;

bool HasSeveralSplits(const Folder& folder) {
  constexpr size_t kMostCompared = 100;
  std::vector<const SplitName*> train;
  for (const auto& [pattern, name] : folder) {
    if (name.split == kTrain && train.size() < kMostCompared) train.push_back(&name);
  }
  return std::ranges::any_of(folder, [&](const auto& entry) {
    const auto is_like = [&](const SplitName* name) { return name->IsLike(entry.second); };
    return entry.second.split != kTrain && std::ranges::any_of(train, is_like);
  });
}

// `paths` are sorted. The folder "" has the names that are nothing but a split, wherever they lie
// below what all paths have in common.
std::map<std::string_view, Folder> FoldersOf(const std::vector<std::string_view>& paths) {
  const auto start_of_difference = [](std::string_view path, std::string_view other) -> size_t {
    const size_t known = std::ranges::mismatch(path, other).in1 - path.begin();
    return known == 0 ? 0 : path.rfind('/', known - 1) + 1;
  };
  std::map<std::string_view, Folder> folders;
  std::string_view last = paths.back();
  for (const std::string_view path : paths) {
    for (size_t at = start_of_difference(path, last), end = 0; at < path.size(); at = end + 1) {
      end = std::min(path.find('/', at), path.size());
      const SplitName name(path.substr(at, end - at));
      if (name.split.empty()) continue;
      const std::string pattern = end < path.size()
                                      ? std::string(path.substr(0, end + 1))
                                      : std::string(path.substr(0, at)) + name.pattern;
      folders[path.substr(0, at)].emplace(pattern, name);
      if (name.is_bare()) folders[""].emplace(pattern, name);
    }
    last = path;
  }
  return folders;
}

}  // namespace

std::optional<std::string_view> SplitNamed(std::string_view name) {
  const SplitName parts(name);
  return parts.split.empty() || !parts.is_bare() ? std::nullopt : std::optional(parts.split);
}

bool IsTrainingSplitOf(std::string_view train, std::string_view other) {
  const SplitName first(train);
  const SplitName second(other);
  return first.split == kTrain && !second.split.empty() && second.split != kTrain &&
         first.IsLike(second);
}

Status CheckOneSplit(const std::vector<std::string_view>& paths) {
  std::map<std::string_view, std::set<std::string>> patterns;
  for (const auto& [path, folder] : FoldersOf(paths)) {
    if (!HasSeveralSplits(folder)) continue;
    for (const auto& [pattern, name] : folder) {
      // A folder's pattern stands for all that is in it.
      std::set<std::string>& some = patterns[name.split];
      const auto next = some.upper_bound(pattern);
      if (next == some.begin() || !pattern.starts_with(*std::prev(next))) some.insert(pattern);
    }
  }
  if (patterns.empty()) return {};
  std::string text =
      "a folder or a wildcard has the files of several splits, which would all be read as one "
      "dataset. Give the pattern of one split, or of each that you mean:";
  for (const auto& [split, some] : patterns)
    text +=
        Printable(fmt::format(" {}: {};", split, SomeOf({some.begin(), some.end()}, some.size())));
  text.pop_back();
  return absl::InvalidArgumentError(text);
}

}  // namespace riomaster
