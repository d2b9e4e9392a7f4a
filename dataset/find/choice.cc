#include "dataset/find/choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "dataset/find/shard_names.h"
#include "dataset/find/side_files.h"
#include "dataset/find/splits.h"
#include "dataset/find/tables.h"
#include "dataset/index/index_file.h"
#include "io/retry_budget.h"
#include "recordio/detect/recognise.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

StatusOr<std::vector<DataFile>> ListedIn(const MatchedFile& index) {
  if (index.listed) return std::move(*index.listed);
  RIO_ASSIGN_OR_RETURN(const File file, File::Open(index.path));
  return ReadIndexFile(file);
}

// Puts the files that index files list in their place.
Status OpenIndexFiles(std::vector<MatchedFile>& files, const LoadOptions& options) {
  if (std::ranges::none_of(files, &MatchedFile::is_index_file)) return {};
  std::vector<MatchedFile> all;
  for (const MatchedFile& file : files) {
    if (!file.is_index_file) continue;
    RIO_ASSIGN_OR_RETURN(std::vector<DataFile> listed, ListedIn(file));
    for (DataFile& entry : listed) {
      if (!options.root.empty() && !LeadsInto(entry.path, options.root))
        return kForbidden(Printable(entry.path) +
                          ": an index file lists it, and it is not under --data_root");
      const recordio::FileIndex& index = entry.index;
      MatchedFile seen{.path = entry.path,
                       .format = index.format,
                       .variant = index.variant,
                       .vague = index.records == 0,
                       .is_listed = true};
      if (!seen.vague)
        seen.failure = WithContext(
            entry.path, recordio::CheckIsAsked(index.format, index.variant, options.format));
      seen.index = std::move(entry.index);
      all.push_back(std::move(seen));
    }
  }
  for (MatchedFile& file : files) {
    if (!file.is_index_file) all.push_back(std::move(file));
  }
  // One index lists each file once. Two sources may reach it through different symlinks.
  const bool resolve = files.size() > 1;
  std::map<std::string, size_t> places;
  files.clear();
  for (MatchedFile& file : all) {
    std::error_code error;
    const std::string real = resolve ? std::filesystem::canonical(file.path, error).native() : "";
    const auto [place, is_new] = places.emplace(real.empty() ? file.path : real, files.size());
    if (is_new) {
      files.push_back(std::move(file));
    } else if (file.is_listed && file.index != files[place->second].index) {
      return absl::InvalidArgumentError(
          Printable(file.path + ": two index files list it, and they differ"));
    }
  }
  std::ranges::sort(files, {}, &MatchedFile::path);
  return {};
}

// What the names of the files say, unless the user has named them all outright.
Status CheckNames(const std::vector<MatchedFile>& files, const FileList& list,
                  const LoadOptions& options) {
  std::map<size_t, std::vector<std::string_view>> by_pattern;
  std::vector<std::string_view> all;
  std::vector<ShardName> shards;
  std::vector<std::string_view> parquet;
  for (const MatchedFile& file : files) {
    all.push_back(file.path);
    shards.push_back({file.path});
    if (file.match == Match::kOutright) continue;
    by_pattern[file.pattern].push_back(file.path);
    shards.back().pattern = &list.patterns.at(file.pattern);
    if (recordio::TraitsOf(file.format).columnar) parquet.push_back(file.path);
  }
  if (by_pattern.empty() || std::ranges::any_of(files, &MatchedFile::is_picture)) return {};
  RIO_RETURN_IF_ERROR(CheckNoTable(parquet, RetryScope::Current().interrupted));
  for (const auto& [pattern, paths] : by_pattern) RIO_RETURN_IF_ERROR(CheckOneSplit(paths));
  RIO_RETURN_IF_ERROR(CheckNoCopies(all));
  RIO_ASSIGN_OR_RETURN(const std::vector<Gap> gaps, MissingShards(shards));
  for (const auto& [line, lost] : gaps) {
    if (lost && !options.skip_bad_files && !options.joined) {
      return ProblemList({line + ". Fetch them, or list the others outright, or give a loader or "
                                 "a master skip_bad_files"});
    }
    options.warn(Printable(line));
  }
  return {};
}

}  // namespace

Status ChooseAmong(std::vector<MatchedFile>& files, const FileList& list,
                   const LoadOptions& options) {
  const std::vector<std::string> side_files = PassOverSideFiles(files);
  if (!side_files.empty() && files.empty())
    return ProblemList({"no data matches, only notes: " + SomeOf(side_files, side_files.size())});
  if (!side_files.empty())
    options.warn(
        Printable("passing over what is not data: " + SomeOf(side_files, side_files.size())));
  RIO_RETURN_IF_ERROR(CheckNames(files, list, options));
  if (files.size() == 1 && files[0].is_json_document && options.format.empty() && !options.joined) {
    return ProblemList({files[0].path +
                        ": it is one JSON object, and would be one record: `jq -c '.KEY[]'` puts "
                        "each element of an array in it on a line. If it is meant so, give the "
                        "format `jsonl`"});
  }
  RIO_RETURN_IF_ERROR(OpenIndexFiles(files, options));
  RIO_RETURN_IF_ERROR(KeepOneKind(files));
  return CheckNoStrays(files);
}

Status CheckTails(const std::vector<MatchedFile>& files, const LoadOptions& options) {
  uint64_t tokens = 0;
  uint64_t left_over = 0;
  uint64_t stride = 0;
  for (const MatchedFile& file : files) {
    if (!file.failure.ok()) continue;
    RIO_ASSIGN_OR_RETURN(const recordio::Format* format, recordio::FormatNamed(file.index->format));
    const std::optional<recordio::Leftover> of_file = format->LeftoverOf(*file.index);
    if (!of_file) return {};
    stride = of_file->stride;
    tokens += of_file->tokens;
    left_over += of_file->unused;
  }
  if (left_over * 100 <= tokens) return {};
  const std::string loss = fmt::format(
      "{} of the {} tokens lie at the ends of files, in pieces too short for a record of {} + 1",
      left_over, tokens, stride);
  // The end of one file is lost however the files are cut.
  if (options.skip_bad_files || (left_over < stride && left_over * 3 <= tokens)) {
    options.warn(loss + ", and are left out");
    return {};
  }
  return ProblemList({loss +
                      ". Join the files, or give an N for which each has a multiple of N, and one "
                      "more. With skip_bad_files those tokens are left out"});
}

}  // namespace riomaster
