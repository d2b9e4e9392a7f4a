#include "dataset/find/side_files.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <span>

#include "base/text.h"
#include "recordio/format.h"

namespace riomaster {
namespace {

using recordio::Kind;
using recordio::TraitsOf;

// All in lower case. These are side files unless they are named as data is, like license.jsonl.
constexpr std::array kSideFileNames = {"readme",
                                       "readme.*",
                                       "licen[cs]e",
                                       "licen[cs]e.*",
                                       "copying",
                                       "notice",
                                       "citation.*",
                                       "authors",
                                       "changelog",
                                       "version",
                                       "makefile",
                                       "dockerfile",
                                       "*sums",
                                       "*sums.txt",
                                       "_metadata",
                                       "_common_metadata",
                                       "thumbs.db",
                                       "desktop.ini",
                                       "meta.pkl",
                                       "dataset_info*.json",
                                       "dataset_dict.json",
                                       "features.json",
                                       "state.json",
                                       "index.json",
                                       "sizes.json",
                                       "info.json",
                                       "stats.json",
                                       "config.json",
                                       "schema.json",
                                       "meta.json",
                                       "metadata.csv"};
// Side files beside shards, and otherwise data.
constexpr std::array kListingNames = {"metadata.json",  "metadata.jsonl", "manifest.json",
                                      "manifest.jsonl", "*tokenizer.bin", "tokenizer.model",
                                      "vocab.bpe"};
constexpr std::array kSideFileExtensions = {
    ".md",     ".rst",  ".pdf", ".html", ".yaml",  ".yml", ".toml", ".ini",
    ".cfg",    ".xml",  ".py",  ".sh",   ".ipynb", ".md5", ".sha1", ".sha256",
    ".sha512", ".lock", ".png", ".jpg",  ".jpeg",  ".gif", ".svg"};
// Side files too, unless the format is `lines`.
constexpr std::array kTextExtensions = {".txt", ".csv", ".tsv", ".lst", ".log"};
constexpr std::array kDataNames = {"*.rio*", "*.rec*", "*.tfrec*",   "*.jsonl*", "*.ndjson*",
                                   "*.tar*", "*.tgz*", "*.parquet*", "*.bin*",   "*.npy*",
                                   "*.gz*",  "*.zst*", "*.index"};
// Of what may well be valid JSON Lines, or a second copy of a shard.
constexpr std::array kLeftoverExtensions = {".log",      ".ipynb",      ".tmp",        ".part",
                                            ".partial",  ".incomplete", ".crdownload", ".download",
                                            ".filepart", ".bak",        ".orig",       "*~"};
// With more than this, and more than there are shards, the pictures are the data.
constexpr int64_t kMostIllustrations = 16;

bool MatchesAny(std::span<const char* const> patterns, const std::string& text) {
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return ::fnmatch(pattern, text.c_str(), 0) == 0; });
}

// With 0 for each number.
std::string ShapeOf(std::string_view name) {
  std::string shape;
  for (const char c : name) {
    if (!absl::ascii_isdigit(c) || !shape.ends_with('0')) shape += absl::ascii_isdigit(c) ? '0' : c;
  }
  return shape;
}

struct Name {
  explicit Name(const std::string& path)
      : whole(absl::AsciiStrToLower(std::filesystem::path(path).filename().native())),
        shape(ShapeOf(whole)) {
    const std::filesystem::path name(whole);
    extension =
        (name.extension() == ".gz" || name.extension() == ".zst" ? name.stem() : name).extension();
  }

  std::string whole;
  std::string shape;
  std::string extension;  // Without a codec's.
};

std::string WithoutExtension(const std::string& path) {
  return std::filesystem::path(path).replace_extension();
}

// `lines` and `tokens` take any file, so there only the name can tell.
bool IsTakenUnseen(const MatchedFile& file) {
  return file.failure.ok() && TraitsOf(file.format).takes_any_file;
}

bool HasSideFileExtension(const MatchedFile& file, const Name& name) {
  if (file.match != Match::kLoose || (file.failure.ok() && !IsTakenUnseen(file))) return false;
  const bool is_lines = file.failure.ok() && TraitsOf(file.format).text;
  return MatchesAny(kSideFileExtensions, name.extension) ||
         (!is_lines && MatchesAny(kTextExtensions, name.extension));
}

bool MayBePassedOver(const MatchedFile& file) {
  if (file.match == Match::kOutright) return false;
  // A file that cannot be read may be anything, and one of a framed format is always data.
  return file.failure.ok() ? !TraitsOf(file.format).framed
                           : !absl::IsNotFound(file.failure) && !absl::IsUnavailable(file.failure);
}

bool HasSideFileName(const MatchedFile& file, const Name& name) {
  return MayBePassedOver(file) && MatchesAny(kSideFileNames, name.whole) &&
         !MatchesAny(kDataNames, name.whole);
}

// What the files that are surely data have in common.
struct Shards {
  explicit Shards(const std::vector<MatchedFile>& files) {
    for (const MatchedFile& file : files) {
      const Name name(file.path);
      pictures += file.is_picture ? 1 : 0;
      if (!file.has_format() || file.is_index_file) continue;
      if (MayBePassedOver(file) &&
          (HasSideFileName(file, name) || HasSideFileExtension(file, name) ||
           file.is_json_document || MatchesAny(kListingNames, name.whole)))
        continue;
      ++count;
      shapes.insert(name.shape);
      extensions.insert(name.extension);
      are_lines |= TraitsOf(file.format).text;
      if (TraitsOf(file.format).kind == Kind::kSample) tars.insert(WithoutExtension(file.path));
    }
  }

  bool HasBeside(const MatchedFile& file, const Name& name) const {
    if (count == 0 || !MayBePassedOver(file)) return false;
    if (MatchesAny(kListingNames, name.whole)) return true;
    if (file.is_json_document) {
      return !shapes.contains(name.shape) &&
             (file.match == Match::kLoose || extensions.contains(".json"));
    }
    if (file.match != Match::kLoose) return false;
    if (file.is_index_file) return true;
    // img2dataset describes each tar in a Parquet file of the same name.
    if (name.extension == ".parquet" && tars.contains(WithoutExtension(file.path))) return true;
    if (shapes.contains(name.shape) || extensions.contains(name.extension)) return false;
    if (are_lines && name.extension == ".json") return false;
    if (file.is_picture) return pictures <= std::max(count, kMostIllustrations);
    if (HasSideFileExtension(file, name)) return true;
    return !file.has_format() && file.is_text && !MatchesAny(kDataNames, name.whole);
  }

  int64_t count = 0;
  int64_t pictures = 0;
  bool are_lines = false;
  std::set<std::string> shapes;
  std::set<std::string> extensions;
  std::set<std::string> tars;
};

// A writer's own files begin with _, and so may a random name. That is as long as the others.
std::vector<std::string> TakeOutSetAside(std::vector<MatchedFile>& files) {
  const auto begins_with_mark = [](const MatchedFile& file) {
    return file.match != Match::kOutright && file.path[file.path.rfind('/') + 1] == '_';
  };
  const auto build_of = [](const MatchedFile& file) {
    return std::pair(file.path.size() - file.path.rfind('/'), Name(file.path).extension);
  };
  std::set<std::pair<size_t, std::string>> builds;
  const bool has_marks = std::ranges::any_of(files, begins_with_mark);
  for (const MatchedFile& file : files) {
    if (has_marks && !file.is_set_aside && !begins_with_mark(file)) builds.insert(build_of(file));
  }
  std::vector<std::string> paths;
  std::erase_if(files, [&](const MatchedFile& file) {
    const bool goes = file.is_set_aside || (begins_with_mark(file) && !builds.empty() &&
                                            !builds.contains(build_of(file)));
    if (goes) paths.push_back(file.path);
    return goes;
  });
  return paths;
}

}  // namespace

std::vector<std::string> PassOverSideFiles(std::vector<MatchedFile>& files) {
  std::vector<std::string> side_files = TakeOutSetAside(files);
  if (std::ranges::none_of(files, MayBePassedOver)) return side_files;
  const Shards shards(files);
  std::erase_if(files, [&](const MatchedFile& file) {
    const Name name(file.path);
    const bool is_side_file = HasSideFileName(file, name) || shards.HasBeside(file, name);
    if (is_side_file) side_files.push_back(file.path);
    return is_side_file;
  });
  return side_files;
}

Status CheckNoStrays(const std::vector<MatchedFile>& files) {
  const auto kind_of_name = [](const MatchedFile& file) {
    const std::string extension = Name(file.path).extension;
    if (!IsTakenUnseen(file)) return MatchesAny(kLeftoverExtensions, extension) ? extension : "";
    return extension == ".npy" ? ".bin" : ShapeOf(extension);
  };
  const MatchedFile* first = nullptr;
  for (const MatchedFile& file : files) {
    if (file.match != Match::kLoose || !file.has_format() || TraitsOf(file.format).framed) continue;
    if (first == nullptr) first = &file;
    if (kind_of_name(file) == kind_of_name(*first)) continue;
    return absl::InvalidArgumentError(Printable(fmt::format(
        "{} and {} can both be read as {}, but by their names one may not be "
        "data. Finish it if it is a download, or give a pattern with the data's extension",
        first->path, file.path, file.format)));
  }
  return {};
}

}  // namespace riomaster
