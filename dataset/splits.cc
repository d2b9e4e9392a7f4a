#include "dataset/splits.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dataset/shard_names.h"

namespace riomaster {
namespace {

constexpr std::string_view kTrain = "train";

std::string_view SplitOfWord(const std::string& word) {
  if (word == "train" || word == "training") return kTrain;
  if (word == "test" || word == "testing") return "test";
  for (const char* name : {"val", "valid", "validation", "dev", "eval", "evaluation"}) {
    if (word == name) return "validation";
  }
  return "";
}

bool SaysNothing(const std::string& word) {
  static const std::set<std::string> words = {
      "of",  "part", "shard", "split", "json", "jsonl", "ndjson",   "gz",        "zst", "parquet",
      "tar", "tgz",  "rio",   "bin",   "npy",  "txt",   "tfrecord", "tfrecords", "rec", "index"};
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
  }

  // Takes the letters at the start, and says how many there were.
  size_t Add(std::string_view text) {
    const size_t letters = std::ranges::find_if(text, absl::ascii_isdigit) - text.begin();
    const size_t taken =
        letters > 0 ? letters : std::ranges::find_if(text, absl::ascii_isalpha) - text.begin();
    const std::string word = absl::AsciiStrToLower(std::string(text.substr(0, letters)));
    pattern += letters > 0 ? text.substr(0, taken) : "*";
    if (split.empty() && !SplitOfWord(word).empty()) {
      split = SplitOfWord(word);
    } else if (letters > 0 && !SaysNothing(word)) {
      rest += word + " ";
    }
    return taken;
  }

  std::string_view split;
  std::string rest;     // Its other words.
  std::string pattern;  // With * for each number.
};

// The names in one folder that have a split in them.
struct Folder {
  bool HasSeveralSplits() const {
    if (!rests.contains(kTrain)) return false;
    const std::set<std::string>& of_train = rests.at(kTrain);
    return std::ranges::any_of(rests, [&](const auto& split) {
      const auto is_alike = [&](const std::string& rest) {
        return rest.empty() || of_train.contains(rest) || of_train.contains("");
      };
      return split.first != kTrain && std::ranges::any_of(split.second, is_alike);
    });
  }

  std::map<std::string_view, std::set<std::string>> rests;
  std::map<std::string_view, std::set<std::string>> patterns;
};

std::map<std::string_view, Folder> FoldersOf(const std::vector<std::string_view>& paths) {
  std::map<std::string_view, Folder> folders;
  std::string_view last;
  for (const std::string_view path : paths) {
    const size_t known = std::ranges::mismatch(path, last).in1 - path.begin();
    last = path;
    for (size_t at = known == 0 ? 0 : path.rfind('/', known - 1) + 1, end = 0; at < path.size();
         at = end + 1) {
      end = std::min(path.find('/', at), path.size());
      const SplitName name(path.substr(at, end - at));
      if (name.split.empty()) continue;
      Folder& folder = folders[path.substr(0, at)];
      folder.rests[name.split].insert(name.rest);
      folder.patterns[name.split].insert(end < path.size()
                                             ? std::string(path.substr(0, end + 1))
                                             : std::string(path.substr(0, at)) + name.pattern);
    }
  }
  return folders;
}

}  // namespace

std::optional<std::string_view> SplitNamed(std::string_view name) {
  const SplitName parts(name);
  return parts.split.empty() || !parts.rest.empty() ? std::nullopt : std::optional(parts.split);
}

Status CheckOneSplit(const std::vector<std::string_view>& paths) {
  std::map<std::string_view, std::vector<std::string>> patterns;
  for (const auto& [path, folder] : FoldersOf(paths)) {
    if (!folder.HasSeveralSplits()) continue;
    for (const auto& [split, some] : folder.patterns)
      std::ranges::copy(some, std::back_inserter(patterns[split]));
  }
  if (patterns.empty()) return {};
  std::string text =
      "a folder or a wildcard has the files of several splits, which would all be read as one "
      "dataset. Give the pattern of one split, or of each that you mean:";
  for (const auto& [split, some] : patterns)
    text += Printable(fmt::format(" {}: {};", split, SomeOf(some, some.size())));
  text.pop_back();
  return absl::InvalidArgumentError(text);
}

}  // namespace riomaster
