#include "cmd/recordio.h"

#include <filesystem>

#include "base/descriptor.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "dataset/load.h"
#include "io/file.h"
#include "io/patience.h"

namespace riomaster {
namespace {

template <Status (*Run)(Arguments)>
Status WarningOfRetries(Arguments arguments) {
  const PatienceScope patience({.warn = Warn});
  return Run(arguments);
}

bool MayBeGlob(const std::string& path) {
  std::error_code ignored;
  return IsWild(path) || path.find('{') != std::string::npos || path.ends_with('/') ||
         std::filesystem::is_directory(path, ignored);
}

StatusOr<std::vector<std::string>> Expand(std::span<const std::string> paths,
                                          bool (*may_be_glob)(const std::string&)) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!may_be_glob(path) || File::Open(path).ok()) {
      files.push_back(path);
      continue;
    }
    const GlobResult found = Glob({path});
    if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
    files.insert(files.end(), found.files.begin(), found.files.end());
  }
  return files;
}

}  // namespace

std::vector<Verb> FileVerbs() {
  return {
      {"info", "show each file's format, chunks and records", WarningOfRetries<Info>},
      {"cat", "print the records of files, or of one task", WarningOfRetries<Cat>},
      {"verify", "read everything, and check every checksum", WarningOfRetries<Verify>},
      {"index", "freeze a list of files and their chunks, for a quick start",
       WarningOfRetries<Index>},
      {"pack", "make a file from lines, length-prefixed records or whole files",
       WarningOfRetries<Pack>},
      {"pictures", "pack a folder of pictures into tar shards, with their classes",
       WarningOfRetries<Pictures>},
      {"convert", "rewrite files of any format as one RecordIO file", WarningOfRetries<Convert>},
      {"generate", "make a file of numbered records", WarningOfRetries<Generate>}};
}

StatusOr<std::vector<std::string>> ExpandUrls(std::span<const std::string> paths) {
  return Expand(paths, [](const std::string& path) { return IsUrl(path) && MayBeGlob(path); });
}

StatusOr<std::vector<std::string>> ExpandGlobs(std::span<const std::string> paths) {
  return Expand(paths, MayBeGlob);
}

Status PrintLine(const std::string& line) {
  return WriteAll(STDOUT_FILENO, Printable(line) + "\n", "stdout");
}

}  // namespace riomaster
