#include "loader/source.h"

#include <algorithm>
#include <mutex>

#include "loader/machine_index.h"
#include "protocol/inspect.h"
#include "protocol/task.h"

namespace riomaster {
namespace {

class Files final : public Source, public std::enable_shared_from_this<Files> {
 public:
  Files(LaneLoaderOptions options, const ClientOptions& client)
      : options_(std::move(options)), retry_for_(client.retry_for), warn_(client.warn) {}

  StatusOr<Checkpoint> Start(const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    RIO_RETURN_IF_ERROR(Index(interrupted));
    return Checkpoint{IdentityOf(*data_), {options_.shuffle, options_.seed}};
  }

  StatusOr<LocateRecordsReply> Locate(const Checkpoint& base, const std::vector<Range>& ranges,
                                      bool /*read_only*/, const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    RIO_RETURN_IF_ERROR(Index(interrupted));
    if (!sequence_ || sequence_->base() != base) {
      // A state from a master brings its size of a task, as it brings its seed.
      if (base.dataset.chunk_per_task != data_->chunk_per_task())
        data_ = std::make_shared<const Dataset>(data_->files(), base.dataset.chunk_per_task);
      if (const Status fits = CheckFits(base, IdentityOf(*data_), *data_, options_.dataset);
          !fits.ok())
        return absl::InvalidArgumentError(Message(fits));
      sequence_.emplace(data_, base);
    }
    return LocateRecordsReply{std::string(kStateOk), std::nullopt, sequence_->size(),
                              TasksOf(*sequence_, ranges)};
  }

  ReadGuard::Witness witness() override {
    return [self = shared_from_this()](const recordio::Span& span,
                                       const Interrupted& /*cancelled*/) {
      std::unique_lock lock(self->mutex_);
      const std::shared_ptr<const Dataset> data = self->data_;
      lock.unlock();
      const DataFile& file =
          *std::ranges::lower_bound(data->files(), span.path, {}, &DataFile::path);
      const auto chunks = file.chunks();
      return InspectChunk(
          file, std::ranges::lower_bound(chunks, span.offset, {}, &recordio::ChunkStart::offset) -
                    chunks.begin());
    };
  }

 private:
  Status Index(const Interrupted& interrupted) {
    if (data_) return {};
    RIO_ASSIGN_OR_RETURN(
        std::shared_ptr<const Dataset> data,
        IndexOnThisMachine(options_.files, options_.format, {retry_for_, interrupted, warn_}));
    if (data->records() == 0) warn_("the files hold no records");
    data_ = std::move(data);
    return {};
  }

  const LaneLoaderOptions options_;
  const std::chrono::milliseconds retry_for_;
  const std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::shared_ptr<const Dataset> data_;
  std::optional<PassSequence> sequence_;
};

}  // namespace

std::shared_ptr<Source> FileSource(const LaneLoaderOptions& options, const ClientOptions& client) {
  return std::make_shared<Files>(options, client);
}

}  // namespace riomaster
