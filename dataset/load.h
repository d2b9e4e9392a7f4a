#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "dataset/find/glob.h"
#include "dataset/growth/growth.h"
#include "riomaster/status.h"

namespace riomaster {

class LocalCache;
class ScanBoard;

struct LoadOptions {
  uint64_t chunk_per_task = 10;
  uint64_t chunk_bytes = recordio::kDefaultChunkBytes;
  bool skip_bad_files = false;
  std::string index_cache;  // A folder, or empty for none.
  // Told of files that are left out, and of trouble with the cache, from any thread.
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
  std::string format;  // As IndexOptions::format.
  std::string root;    // If set, an index file that lists anything outside it is kForbidden.
  // If set, the dataset grows, and these files have joined it. A file that may be unfinished
  // then waits for a later pass: it is left out, and is no loss.
  std::optional<FileMarks> joined;
  std::shared_ptr<LocalCache> copies;  // Gets what a scan fetches.
  std::shared_ptr<ScanBoard> board;
};

// For a dataset that is listed again and again: passes each text on only once.
std::function<void(const std::string&)> EachOnce(std::function<void(const std::string&)> warn);

// Shared with whoever watches the loading from another thread.
struct LoadProgress {
  std::atomic<uint64_t> files_found = 0;
  std::atomic<uint64_t> files_opened = 0;
  std::atomic<uint64_t> files_chosen = 0;
  std::atomic<uint64_t> files_indexed = 0;
  std::atomic<bool> interrupted = false;
};

// One line on how far the loading is.
std::string Describe(const LoadProgress& progress);

// Passes over the side files, opens the index files, indexes the rest in parallel, and leaves out
// the bad ones. It waits for storage with the thread's RetryBudget, and then fails.
StatusOr<std::shared_ptr<const Dataset>> IndexFiles(const FileList& list,
                                                    const LoadOptions& options,
                                                    LoadProgress& progress);
// Refuses what IndexFiles() has left out, with a line for each file, or warns of it.
Status CheckLeftOut(const Dataset& data, const LoadOptions& options);
// Both.
StatusOr<std::shared_ptr<const Dataset>> LoadDataset(const FileList& list,
                                                     const LoadOptions& options,
                                                     LoadProgress& progress);

// The refusal of a new job whose dataset grows, if it has a pattern that matches nothing.
Status Unmatched(const GlobResult& found);
void WarnOf(const GlobResult& found, const LoadOptions& options);

// An InvalidArgument error with each of `problems` on a line of its own.
Status ProblemList(const std::vector<std::string>& problems);

}  // namespace riomaster
