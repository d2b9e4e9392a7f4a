#include "master/server/damage_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/text.h"
#include "protocol/inspect.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

constexpr size_t kMaxCheckThreads = 16;  // Each holds one chunk in memory, or hangs.
constexpr size_t kMaxQueuedChecks = 4096;

}  // namespace

struct DamageCheck::Queue {
  struct Job {
    std::shared_ptr<const Dataset> data;
    const DataFile* file;
    size_t chunk;
    Done done;
  };

  void Work() {
    std::unique_lock lock(mutex);
    while (true) {
      ++idle;
      wake.wait(lock, [this] { return stopped || !jobs.empty(); });
      --idle;
      if (stopped) return;
      const Job job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      CheckChunkReply reply = InspectChunk(*job.file, job.chunk);
      lock.lock();
      if (!stopped) job.done(std::move(reply));
    }
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::deque<Job> jobs;
  size_t idle = 0;
  bool stopped = false;
};

DamageCheck::DamageCheck() : queue_(std::make_shared<Queue>()) {}

DamageCheck::~DamageCheck() {
  const std::lock_guard lock(queue_->mutex);
  queue_->stopped = true;
  queue_->wake.notify_all();
}

Status DamageCheck::Check(std::shared_ptr<const Dataset> data, const CheckChunkRequest& request,
                          Done done) {
  const auto file = std::ranges::lower_bound(data->files(), request.path, {}, &DataFile::path);
  if (file == data->files().end() || file->path != request.path) {
    return kBadRequest(fmt::format(R"(field "path": the dataset has no file {})",
                                   Shorten(request.path, kMaxReasonBytes)));
  }
  const auto chunks = file->chunks();
  const auto chunk =
      std::ranges::lower_bound(chunks, request.offset, {}, &recordio::ChunkStart::offset);
  if (chunk == chunks.end() || chunk->offset != request.offset) {
    return kBadRequest(fmt::format(R"(field "offset": no chunk of {} starts at {})", request.path,
                                   request.offset));
  }
  const std::lock_guard lock(queue_->mutex);
  if (queue_->jobs.size() == kMaxQueuedChecks)
    return kUnavailable("too many CheckChunk calls at once");
  queue_->jobs.push_back(
      {std::move(data), &*file, static_cast<size_t>(chunk - chunks.begin()), std::move(done)});
  if (queue_->jobs.size() > queue_->idle && threads_.size() < kMaxCheckThreads)
    threads_.emplace_back([queue = queue_] { queue->Work(); });
  queue_->wake.notify_one();
  return {};
}

}  // namespace riomaster
