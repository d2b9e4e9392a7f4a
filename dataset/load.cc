#include "dataset/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/checksum.h"
#include "base/text.h"
#include "dataset/index_file.h"
#include "dataset/left_out.h"
#include "dataset/notes.h"
#include "dataset/shard_names.h"
#include "dataset/unfinished.h"
#include "io/parallel.h"
#include "recordio/recognise.h"
#include "recordio/signs.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// More threads than cores hide the latency of network storage. Each has one file open.
size_t IndexThreads(bool of_objects) {
  return of_objects ? 16
                    : std::clamp<size_t>(size_t{2} * std::thread::hardware_concurrency(), 4, 16);
}

// No file is left out because its storage has failed.
Status FaultOfStorage(const Sighting& file) {
  return IsStorageFault(file.path, file.failure) ? file.failure : Status();
}

// Puts the files that index files list in their place.
Status OpenIndexFiles(std::vector<Sighting>& files, const LoadOptions& options) {
  if (std::ranges::none_of(files, &Sighting::is_index_file)) return {};
  std::vector<Sighting> all;
  for (const Sighting& file : files) {
    if (!file.is_index_file) continue;
    RIO_ASSIGN_OR_RETURN(std::vector<DataFile> listed, ReadIndexFile(file.path));
    for (DataFile& entry : listed) {
      if (!options.root.empty() && !LeadsInto(entry.path, options.root))
        return kForbidden(Printable(entry.path) +
                          ": an index file lists it, and it is not under --data_root");
      const recordio::FileIndex& index = entry.index;
      Sighting seen{.path = entry.path,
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
  for (Sighting& file : files) {
    if (!file.is_index_file) all.push_back(std::move(file));
  }
  // One index lists each file once. Two sources may reach it through different symlinks.
  const bool resolve = files.size() > 1;
  std::map<std::string, size_t> places;
  files.clear();
  for (Sighting& file : all) {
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
  std::ranges::sort(files, {}, &Sighting::path);
  return {};
}

// Leaves in `files` those that the dataset is meant to have.
Status Choose(std::vector<Sighting>& files, const LoadOptions& options) {
  const std::vector<std::string> notes = PassOverNotes(files);
  if (!notes.empty() && files.empty())
    return ProblemList({"no data matches, only notes: " + SomeOf(notes, notes.size())});
  if (!notes.empty())
    options.warn(Printable("passing over what is not data: " + SomeOf(notes, notes.size())));
  if (std::ranges::none_of(files, &Sighting::is_picture) &&
      std::ranges::count(files, Match::kOutright, &Sighting::match) < std::ssize(files)) {
    std::vector<std::string> paths;
    std::ranges::transform(files, std::back_inserter(paths), &Sighting::path);
    for (const std::string& line : MissingShards(paths)) options.warn(Printable(line));
    if (const auto line = UnpackedCopy(paths)) options.warn(Printable(*line));
  }
  RIO_RETURN_IF_ERROR(OpenIndexFiles(files, options));
  RIO_RETURN_IF_ERROR(KeepOneKind(files));
  return CheckNoStrays(files);
}

std::shared_ptr<const Dataset> DatasetOf(std::vector<Sighting> seen, const LoadOptions& options,
                                         std::vector<LeftOutFile> left_out) {
  std::set<std::string> extensions;
  bool framed = true;
  for (const Sighting& file : seen) {
    if (!file.failure.ok()) continue;
    extensions.insert(std::filesystem::path(file.path).extension());
    framed &= recordio::KindOf(file.format) == recordio::Kind::kFramed;
  }
  std::vector<DataFile> files;
  for (Sighting& file : seen) {
    if (file.failure.ok()) {
      files.push_back({std::move(file.path), *std::move(file.index), file.changed_ns});
    } else {
      left_out.push_back(DescribeBadFile(file.path, file.failure, extensions, framed));
    }
  }
  if (options.joined) {
    std::ranges::sort(left_out, {}, &LeftOutFile::path);
    for (LeftOutFile& file : left_out)
      file = {file.path, file.reason + "; it waits for a later pass"};
  }
  return std::make_shared<const Dataset>(std::move(files), options.chunk_per_task,
                                         std::move(left_out));
}

// A folder of pictures needs one hint, and not a line for each.
std::vector<std::string> ReasonsOf(const std::vector<LeftOutFile>& left_out) {
  std::vector<std::string> reasons;
  size_t pictures = 0;
  for (const LeftOutFile& file : left_out) {
    if (!file.reason.ends_with(recordio::kPicture) || pictures++ == 0)
      reasons.push_back(file.reason);
  }
  if (pictures > 1)
    reasons.push_back(fmt::format("{} more files, which are pictures too", pictures - 1));
  return reasons;
}

}  // namespace

std::function<void(const std::string&)> EachOnce(std::function<void(const std::string&)> warn) {
  constexpr size_t kMostRemembered = 100000;
  struct Said {
    std::mutex mutex;
    std::set<uint64_t> hashes;
  };
  return [warn = std::move(warn), said = std::make_shared<Said>()](const std::string& text) {
    std::unique_lock lock(said->mutex);
    if (said->hashes.size() == kMostRemembered) said->hashes.clear();
    if (!said->hashes.insert(Hash64(text)).second) return;
    lock.unlock();
    warn(text);
  };
}

std::string Describe(const LoadProgress& progress) {
  const uint64_t opened = progress.files_opened;
  const uint64_t found = progress.files_found;
  const uint64_t indexed = progress.files_indexed;
  const uint64_t chosen = progress.files_chosen;
  if (found == 0) return "looking for files";
  if (opened < found || chosen == 0) return fmt::format("opening: {} of {} files", opened, found);
  return fmt::format("indexing: {} of {} files", indexed, chosen);
}

StatusOr<std::shared_ptr<const Dataset>> IndexFiles(const FileList& list,
                                                    const LoadOptions& options,
                                                    LoadProgress& progress) {
  RIO_RETURN_IF_ERROR(recordio::CheckFormatOption(options.format));
  // Shards are written alike, so the first warning stands for all.
  std::string warning;
  std::once_flag warned;
  const recordio::IndexOptions index_options{
      options.chunk_bytes, [&] { return progress.interrupted.load(); }, options.format,
      [&](const std::string& line) { std::call_once(warned, [&] { warning = line; }); }};
  std::optional<IndexCache> cache;
  if (!options.index_cache.empty()) cache.emplace(options.index_cache, options.warn);

  progress.files_found += list.files.size();
  std::vector<Sighting> files(list.files.size());
  const bool of_objects = std::ranges::any_of(list.files, IsUrl);
  const auto sight = [&](size_t i) {
    const std::string& path = list.files[i];
    files[i] = Sight(path, list.versions.contains(path) ? &list.versions.at(path) : nullptr,
                     index_options, cache ? &*cache : nullptr);
    if (list.matches.contains(path)) files[i].match = list.matches.at(path);
    ++progress.files_opened;
    return FaultOfStorage(files[i]);
  };
  const auto index_rest = [&](size_t i) {
    if (Sighting& file = files[i]; file.failure.ok() && !file.index) {
      StatusOr<recordio::FileIndex> index = cache ? cache->Index(file.path, index_options)
                                                  : recordio::IndexFile(file.path, index_options);
      file.failure = index.status();
      if (index.ok()) file.index = *std::move(index);
    }
    ++progress.files_indexed;
    return FaultOfStorage(files[i]);
  };
  Status indexed =
      ForEachInParallel(files.size(), of_objects ? kMaxStorageRequests : IndexThreads(false),
                        index_options.interrupted, sight);
  UnfinishedFiles unfinished(options.joined.value_or(FileMarks()));
  if (indexed.ok() && options.joined) unfinished.TakeOutOpen(files);
  if (indexed.ok()) indexed = Choose(files, options);
  if (indexed.ok()) {
    progress.files_chosen += files.size();
    indexed = ForEachInParallel(files.size(), IndexThreads(of_objects), index_options.interrupted,
                                index_rest);
  }
  if (!warning.empty()) options.warn(warning);
  // Also after a failure, so that the next try only has the rest to do.
  if (const Status saved = cache ? cache->Save() : Status(); !saved.ok())
    options.warn("the index cache was not saved: " + Message(saved));
  RIO_RETURN_IF_ERROR(indexed);
  if (options.joined) unfinished.TakeOutCut(files);
  return DatasetOf(std::move(files), options, unfinished.waiting());
}

Status CheckLeftOut(const Dataset& data, const LoadOptions& options) {
  const std::vector<std::string> reasons = ReasonsOf(data.left_out());
  if (!reasons.empty() && (!(options.skip_bad_files || options.joined) || data.files().empty()))
    return ProblemList(reasons);
  for (const std::string& reason : reasons) options.warn("left out " + reason);
  return {};
}

StatusOr<std::shared_ptr<const Dataset>> LoadDataset(const FileList& list,
                                                     const LoadOptions& options,
                                                     LoadProgress& progress) {
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> data, IndexFiles(list, options, progress));
  RIO_RETURN_IF_ERROR(CheckLeftOut(*data, options));
  return data;
}

Status ProblemList(const std::vector<std::string>& problems) {
  std::vector<std::string> lines;
  std::ranges::transform(problems, std::back_inserter(lines), Printable);
  return absl::InvalidArgumentError(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace riomaster
