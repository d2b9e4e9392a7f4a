#include "dataset/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "base/checksum.h"
#include "base/text.h"
#include "dataset/find/choice.h"
#include "dataset/find/left_out.h"
#include "dataset/growth/unfinished.h"
#include "dataset/index/shared_scan.h"
#include "io/cache/object_copy.h"
#include "io/parallel.h"
#include "io/retry_budget.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

constexpr std::string_view kAsADataset =
    "or leave the files as they are: open them as a dataset, such as datasets.load_dataset() or "
    "ImageFolder gives, and pass that to DataLoader(dataset) or riomaster.map(dataset=)";

// More threads than cores hide the latency of network storage. Each has one file open.
size_t IndexThreads(bool of_objects) {
  return of_objects ? 16
                    : std::clamp<size_t>(size_t{2} * std::thread::hardware_concurrency(), 4, 16);
}

// No file is left out because its storage has failed.
Status FaultOfStorage(const MatchedFile& file) {
  return IsStorageFault(file.path, file.failure) ? file.failure : Status();
}

// Those that have no index yet: first this machine's share, and then what the others do not give.
Status IndexRest(std::vector<MatchedFile>& files, size_t threads, const LoadOptions& options,
                 const recordio::IndexOptions& index_options, IndexCache* cache,
                 LoadProgress& progress) {
  SharedScan shared(options.board.get(), cache, index_options);
  recordio::IndexOptions pulsing = index_options;
  pulsing.interrupted = [&] {
    shared.Pulse();
    return index_options.interrupted();
  };
  const auto lacks_index = [](const MatchedFile& file) { return file.failure.ok() && !file.index; };
  const auto scan = [&](MatchedFile& file) {
    RetryBudget budget = RetryScope::Current();
    budget.interrupted = [&shared, outer = budget.interrupted] {
      shared.Pulse();
      return outer && outer();
    };
    budget.cache = options.copies;
    const RetryScope retries(std::move(budget));
    StatusOr<recordio::FileIndex> index = cache != nullptr
                                              ? cache->Index(file.path, pulsing)
                                              : recordio::IndexFile(file.path, pulsing);
    file.failure = index.status();
    if (index.ok()) file.index = *std::move(index);
  };
  std::vector<char> of_others(files.size());
  RIO_RETURN_IF_ERROR(
      ForEachInParallel(files.size(), threads, index_options.interrupted, [&](size_t i) -> Status {
        of_others[i] = lacks_index(files[i]) && !shared.Claim(files[i]) ? 1 : 0;
        if (of_others[i] != 0) return {};
        if (lacks_index(files[i])) {
          scan(files[i]);
          shared.Tell(files[i]);
        }
        ++progress.files_indexed;
        return FaultOfStorage(files[i]);
      }));
  if (std::ranges::count(of_others, 1) == 0) return {};
  return ForEachInParallel(files.size(), threads, index_options.interrupted,
                           [&](size_t i) -> Status {
                             if (of_others[i] == 0) return {};
                             RIO_RETURN_IF_ERROR(shared.Await(files[i]));
                             if (lacks_index(files[i])) scan(files[i]);
                             ++progress.files_indexed;
                             return FaultOfStorage(files[i]);
                           });
}

std::shared_ptr<const Dataset> DatasetOf(std::vector<MatchedFile> seen, const LoadOptions& options,
                                         std::vector<LeftOutFile> left_out) {
  std::set<std::string> extensions;
  bool framed = true;
  for (const MatchedFile& file : seen) {
    if (!file.failure.ok()) continue;
    extensions.insert(std::filesystem::path(file.path).extension());
    framed &= recordio::TraitsOf(file.format).framed;
  }
  std::vector<DataFile> files;
  files.reserve(seen.size());
  for (MatchedFile& file : seen) {
    if (file.failure.ok()) {
      files.push_back({std::move(file.path), *std::move(file.index), file.changed_ns});
    } else {
      left_out.push_back(DescribeBadFile(file.path, file.failure, extensions, framed));
    }
  }
  if (options.joined) {
    std::ranges::sort(left_out, {}, &LeftOutFile::path);
    for (LeftOutFile& file : left_out) {
      if (!file.lost || MayStillBeWritten(file.path))
        file = {file.path, file.reason + "; it waits for a later pass"};
    }
  }
  return std::make_shared<const Dataset>(std::move(files), options.chunk_per_task,
                                         std::move(left_out));
}

// A folder of pictures needs one hint, and not a line for each.
std::vector<std::string> ReasonsOf(const std::vector<LeftOutFile>& left_out) {
  std::vector<std::string> reasons;
  size_t pictures = 0;
  size_t sounds = 0;
  for (const LeftOutFile& file : left_out) {
    if ((!file.reason.ends_with(recordio::kPicture) || pictures++ == 0) &&
        (!file.reason.ends_with(recordio::kSound) || sounds++ == 0))
      reasons.push_back(file.reason);
  }
  if (pictures > 1)
    reasons.push_back(fmt::format("{} more files, which are pictures too", pictures - 1));
  if (sounds > 1) reasons.push_back(fmt::format("{} more files, which are sounds too", sounds - 1));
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

  if (options.copies) {
    for (const auto& [url, version] : list.versions) NoteVersion(url, version);
  }
  progress.files_found += list.files.size();
  std::vector<MatchedFile> files(list.files.size());
  const bool of_objects = std::ranges::any_of(list.files, IsUrl);
  const auto find_kind = [&](size_t i) {
    files[i] = FindKind(list, i, index_options, cache ? &*cache : nullptr);
    ++progress.files_opened;
    return FaultOfStorage(files[i]);
  };
  Status indexed =
      ForEachInParallel(files.size(), of_objects ? kMaxStorageRequests : IndexThreads(false),
                        index_options.interrupted, find_kind);
  UnfinishedFiles unfinished(options.joined.value_or(FileMarks()));
  if (indexed.ok() && options.joined) unfinished.TakeOutOpen(files);
  if (indexed.ok()) indexed = ChooseAmong(files, list, options);
  if (indexed.ok()) {
    progress.files_chosen += files.size();
    indexed = IndexRest(files, IndexThreads(of_objects), options, index_options,
                        cache ? &*cache : nullptr, progress);
  }
  if (!warning.empty()) options.warn(warning);
  // Also after a failure, so that the next try only has the rest to do.
  if (const Status saved = cache ? cache->Save() : Status(); !saved.ok())
    options.warn("the index cache was not saved: " + Message(saved));
  RIO_RETURN_IF_ERROR(indexed);
  if (options.joined) unfinished.TakeOutCut(files);
  RIO_RETURN_IF_ERROR(CheckTails(files, options));
  return DatasetOf(std::move(files), options, unfinished.waiting());
}

Status CheckLeftOut(const Dataset& data, const LoadOptions& options) {
  std::vector<std::string> reasons = ReasonsOf(data.left_out());
  const bool has_lost = !LostFilesOf(data).empty();
  if (!reasons.empty() && data.files().empty()) {
    if (!has_lost) reasons.emplace_back(kAsADataset);
    return ProblemList(reasons);
  }
  if (!reasons.empty() && !options.skip_bad_files && (has_lost || !options.joined)) {
    return absl::InvalidArgumentError(
        Message(ProblemList(reasons)) +
        (has_lost ? "\nwith skip_bad_files such files are left out" : ""));
  }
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

Status Unmatched(const GlobResult& found) {
  if (found.unmatched.empty()) return {};
  return absl::InvalidArgumentError(
      Message(ProblemList(found.unmatched)) +
      ". If its files come later, make their folder now and leave it empty, or add the first");
}

void WarnOf(const GlobResult& found, const LoadOptions& options) {
  for (const std::string& warning : found.warnings) options.warn(warning);
  for (const std::string& warning : found.unmatched) options.warn(warning);
}

Status ProblemList(const std::vector<std::string>& problems) {
  std::vector<std::string> lines;
  std::ranges::transform(problems, std::back_inserter(lines), Printable);
  return absl::InvalidArgumentError(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace riomaster
