#include "loader/catalog/machine_index.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <future>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "base/reading_thread.h"
#include "dataset/find/glob.h"
#include "io/cache/local_cache.h"
#include "loader/catalog/shared_chunks.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;
using Loaded = StatusOr<std::shared_ptr<const Dataset>>;

struct Progress : LoadProgress {
  std::atomic<bool> waiting = false;
};

// Without the lock, which a read-only home does not allow, each process indexes for itself.
Descriptor TakeTurn(const std::string& folder, const std::string& first_file, Progress& progress) {
  if (!folder.empty()) MakePrivateFolder(folder);
  const std::string path = fmt::format("{}/{:02x}.lock", folder, Crc32(first_file) % 256);
  Descriptor lock(folder.empty() ? -1 : ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         !progress.interrupted) {
    progress.waiting = true;
    std::this_thread::sleep_for(10ms);
  }
  progress.waiting = false;
  return lock;
}

Loaded Load(const std::vector<std::string>& globs, const LoadOptions& options, Progress& progress) {
  const GlobResult found = Glob(globs, {.interrupted = [&] { return progress.interrupted.load(); },
                                        .grows = options.joined.has_value()});
  if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
  if (!found.unmatched.empty() && options.joined->empty())
    return absl::NotFoundError(Message(Unmatched(found)));
  WarnOf(found, options);
  const Descriptor turn = TakeTurn(options.index_cache, found.files.at(0), progress);
  Loaded data = LoadDataset(found, options, progress);
  // Each listing of a dataset that grows would leave another table behind.
  if (data.ok() && !options.joined) data = ShareChunks(*std::move(data));
  ::flock(turn.get(), LOCK_UN);  // A child that was forked meanwhile has the descriptor too.
  return absl::IsInvalidArgument(data.status()) ? absl::DataLossError(Message(data.status()))
                                                : data;
}

}  // namespace

Loaded IndexOnThisMachine(const std::vector<std::string>& globs, LoadOptions options,
                          const RetryBudget& budget) {
  const Interrupted& interrupted = budget.interrupted;
  const auto& warn = budget.warn;
  options.index_cache = CacheFolder();
  options.warn = warn;
  auto progress = std::make_shared<Progress>();
  std::packaged_task<Loaded()> task([=] {
    const RetryScope scope(
        {budget.retry_for, [&] { return progress->interrupted.load(); }, budget.warn});
    return Load(globs, options, *progress);
  });
  std::future<Loaded> result = task.get_future();
  const ReadingThread thread(std::move(task));
  for (auto shown = std::chrono::steady_clock::now() - 3s;
       result.wait_for(kInterruptInterval) != std::future_status::ready;) {
    if (Status status = Check(interrupted); !status.ok()) {
      progress->interrupted = true;
      return status;
    }
    if (std::chrono::steady_clock::now() - shown < 5s) continue;
    shown = std::chrono::steady_clock::now();
    warn(progress->waiting ? "waiting for another process to index the files"
                           : Describe(*progress));
  }
  return result.get();
}

}  // namespace riomaster
