#include "dataset/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/text.h"
#include "dataset/index_cache.h"
#include "dataset/left_out.h"
#include "io/file.h"

namespace riomaster {
namespace {

// More threads than cores hide the latency of network storage. Each has one file open.
size_t IndexThreads() {
  return std::clamp<size_t>(size_t{2} * std::thread::hardware_concurrency(), 4, 16);
}

void ForEachInParallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(count, IndexThreads())) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < count; i = next++) work(i);
    });
  }
}

}  // namespace

StatusOr<std::shared_ptr<const Dataset>> IndexFiles(const std::vector<std::string>& paths,
                                                    const LoadOptions& options,
                                                    LoadProgress& progress) {
  progress.files_total += paths.size();
  const recordio::IndexOptions index_options{options.chunk_bytes,
                                             [&] { return progress.interrupted.load(); }};
  IndexCache cache(options.index_cache, options.warn);
  const auto index_file = [&](const std::string& path) -> StatusOr<recordio::FileIndex> {
    if (!IsUtf8(path)) {
      return absl::InvalidArgumentError(
          path + ": the name is not UTF-8, so JSON cannot carry it; rename it");
    }
    return options.index_cache.empty() ? recordio::IndexFile(path, index_options)
                                       : cache.Index(path, index_options);
  };

  std::vector<DataFile> files(paths.size());
  std::vector<Status> failures(paths.size());
  ForEachInParallel(paths.size(), [&](size_t i) {
    if (progress.interrupted) return;
    const uint64_t changed_ns = ChangedNs(paths[i]);
    StatusOr<recordio::FileIndex> index = index_file(paths[i]);
    failures[i] = index.status();
    if (index.ok()) files[i] = {paths[i], *std::move(index), changed_ns};
    ++progress.files_done;
  });
  // Also after a failure, so that the next try only has the rest to do.
  if (const Status saved = options.index_cache.empty() ? Status() : cache.Save(); !saved.ok()) {
    options.warn("the index cache was not saved: " + Message(saved));
  }
  if (progress.interrupted) return absl::CancelledError("indexing was interrupted");

  std::set<std::string> extensions;
  for (const DataFile& file : files) {
    if (!file.path.empty()) extensions.insert(std::filesystem::path(file.path).extension());
  }
  std::vector<LeftOutFile> left_out;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!failures[i].ok()) left_out.push_back(DescribeBadFile(paths[i], failures[i], extensions));
  }
  std::erase_if(files, [](const DataFile& file) { return file.path.empty(); });
  return std::make_shared<const Dataset>(std::move(files), options.chunk_per_task,
                                         std::move(left_out));
}

Status CheckLeftOut(const Dataset& data, const LoadOptions& options) {
  std::vector<std::string> reasons;
  std::ranges::transform(data.left_out(), std::back_inserter(reasons), &LeftOutFile::reason);
  if (!reasons.empty() && (!options.skip_bad_files || data.files().empty()))
    return ProblemList(reasons);
  for (const std::string& reason : reasons) options.warn("left out " + reason);
  return {};
}

StatusOr<std::shared_ptr<const Dataset>> LoadDataset(const std::vector<std::string>& paths,
                                                     const LoadOptions& options,
                                                     LoadProgress& progress) {
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> data, IndexFiles(paths, options, progress));
  RIO_RETURN_IF_ERROR(CheckLeftOut(*data, options));
  return data;
}

Status ProblemList(const std::vector<std::string>& problems) {
  std::vector<std::string> lines;
  std::ranges::transform(problems, std::back_inserter(lines), Printable);
  return absl::InvalidArgumentError(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace riomaster
