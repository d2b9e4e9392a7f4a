#include "dataset/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "dataset/index_cache.h"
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

StatusOr<std::shared_ptr<const Dataset>> LoadDataset(const std::vector<std::string>& paths,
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

  std::vector<std::string> bad_files;
  for (const Status& failure : failures) {
    if (!failure.ok()) bad_files.push_back(Printable(Message(failure)));
  }
  std::erase_if(files, [](const DataFile& file) { return file.path.empty(); });
  if (!bad_files.empty() && (!options.skip_bad_files || files.empty()))
    return ProblemList(bad_files);
  for (const std::string& why : bad_files) options.warn("left out " + why);
  return std::make_shared<const Dataset>(std::move(files), options.chunk_per_task,
                                         std::move(bad_files));
}

Status ProblemList(const std::vector<std::string>& problems) {
  std::vector<std::string> lines;
  std::ranges::transform(problems, std::back_inserter(lines), Printable);
  return absl::InvalidArgumentError(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace riomaster
