#include "loader/catalog/catalog.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <mutex>

#include "base/codec.h"
#include "loader/catalog/machine_index.h"
#include "loader/group/machine_agreement.h"
#include "protocol/inspect.h"
#include "protocol/task.h"

namespace riomaster {
namespace {

using Data = std::shared_ptr<const Dataset>;

constexpr size_t kDatasetsKept = 4;  // For passes that are not over, of a dataset that grows.

std::string JobOf(const LaneLoaderOptions& options) {
  std::error_code ignored;
  std::vector<std::string> parts{options.format, std::to_string(options.ranks),
                                 std::to_string(options.seed)};
  for (const std::string& glob : options.files)
    parts.push_back(IsUrl(glob) ? glob : std::filesystem::absolute(glob, ignored).native());
  return Encode(parts);
}

class Files final : public Catalog, public std::enable_shared_from_this<Files> {
 public:
  Files(LaneLoaderOptions options, const ClientOptions& client)
      : options_(std::move(options)),
        retry_for_(client.retry_for),
        copies_(client.cache),
        warn_(options_.grow ? EachOnce(client.warn) : client.warn) {
    if (options_.grow && options_.ranks > 1 && !options_.agree)
      agreement_.emplace(JobOf(options_), options_.rank, options_.ranks);
  }

  StatusOr<Checkpoint> Start(const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    if (!listed_) RIO_RETURN_IF_ERROR(List(interrupted));
    return Checkpoint{IdentityOf(*listed_), {options_.shuffle, options_.seed}};
  }

  StatusOr<LocateRecordsReply> Locate(const Checkpoint& base, const std::vector<Range>& ranges,
                                      bool /*read_only*/, const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    if (!sequence_ || sequence_->base() != base) {
      RIO_ASSIGN_OR_RETURN(const Data data, Find(base.dataset, interrupted));
      if (const Status fits =
              CheckFits(base, IdentityOf(*data), *data, options_.dataset, options_.grow);
          !fits.ok())
        return absl::InvalidArgumentError(Message(fits));
      sequence_.emplace(data, base);
    }
    return LocateRecordsReply{std::string(kStateOk), std::nullopt, sequence_->size(),
                              TasksOf(*sequence_, ranges)};
  }

  ReadGuard::DamageCheck damage_check() override {
    return [self = shared_from_this()](const recordio::Span& span,
                                       const Interrupted& /*cancelled*/) {
      std::unique_lock lock(self->mutex_);
      const std::deque<Data> kept = self->kept_;
      lock.unlock();
      for (const Data& data : kept) {
        const auto file = std::ranges::lower_bound(data->files(), span.path, {}, &DataFile::path);
        if (file == data->files().end() || file->path != span.path || file->version != span.version)
          continue;
        const auto chunks = file->chunks();
        return InspectChunk(*file, std::ranges::lower_bound(chunks, span.offset, {},
                                                            &recordio::ChunkStart::offset) -
                                       chunks.begin());
      }
      return CheckChunkReply{.verdict = std::string(kChunkUnknown)};
    };
  }

  StatusOr<bool> Grows(const Interrupted& /*interrupted*/) override { return options_.grow; }

  void Recall(const FileMarks& marks) override {
    const std::lock_guard lock(mutex_);
    marks_ = marks;
  }

  StatusOr<FileSet> ChooseFiles(const std::string& key, const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    if (Status listed = List(interrupted); !listed.ok()) {
      if (!listed_ || absl::IsCancelled(listed) || absl::IsDataLoss(listed)) return listed;
      warn_("no new files can join: " + Message(listed));
    }
    FileSet own{IdentityOf(*listed_), MarksAfter(marks_, *listed_)};
    if (key.empty() || !agreement_) return own;
    RIO_ASSIGN_OR_RETURN(
        const std::string agreed,
        agreement_->Agree(key, Encode(own), options_.read_only, {retry_for_, interrupted, warn_}));
    return Decode<FileSet>(agreed);
  }

  Status LeaveFiles(const std::string& key, bool finished) override {
    const std::lock_guard lock(mutex_);
    if (agreement_) agreement_->Leave(key, finished);
    return {};
  }

  Status AwaitFiles(const FileSet& files, const Interrupted& interrupted) override {
    const std::lock_guard lock(mutex_);
    marks_ = files.marks;
    const auto give_up = std::chrono::steady_clock::now() + retry_for_;
    while (true) {
      RIO_ASSIGN_OR_RETURN(const Data data, Find(files.identity, interrupted));
      const std::string difference = DescribeDifference(files.identity, IdentityOf(*data));
      if (difference.empty()) return {};
      if (std::chrono::steady_clock::now() >= give_up) {
        return absl::NotFoundError("this rank does not see the files that another has chosen (" +
                                   difference + ")");
      }
      RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(500), interrupted));
    }
  }

  void Close() override {
    if (!options_.grow) return;
    const std::lock_guard lock(mutex_);
    agreement_.reset();
  }

 private:
  Status List(const Interrupted& interrupted) {
    RIO_ASSIGN_OR_RETURN(
        listed_, IndexOnThisMachine(options_.files,
                                    {.skip_bad_files = options_.skip_bad_files,
                                     .format = options_.format,
                                     .joined = options_.grow ? std::optional(marks_) : std::nullopt,
                                     .copies = copies_,
                                     .board = options_.scan_board},
                                    {retry_for_, interrupted, warn_}));
    if (listed_->records() == 0 && options_.grow) warn_("the files hold no records yet");
    return {};
  }

  // The dataset with that identity if there is one, and otherwise the files as they are.
  StatusOr<Data> Find(const DatasetIdentity& identity, const Interrupted& interrupted) {
    const auto kept =
        std::ranges::find(kept_, identity, [](const Data& data) { return IdentityOf(*data); });
    if (kept != kept_.end()) return *kept;
    Data data = listed_ ? FindInListed(identity) : nullptr;
    if (!data && (!listed_ || options_.grow)) {
      RIO_RETURN_IF_ERROR(List(interrupted));
      data = FindInListed(identity);
    }
    if (!data) return listed_;
    if (kept_.size() == kDatasetsKept) kept_.pop_back();
    return kept_.emplace_front(std::move(data));
  }

  Data FindInListed(const DatasetIdentity& identity) {
    // A state from a master brings its size of a task, as it brings its seed.
    if (identity.in_tasks() && identity.chunk_per_task != listed_->chunk_per_task())
      listed_ = std::make_shared<const Dataset>(listed_->files(), identity.chunk_per_task);
    if (options_.grow) return EarlierDataset(listed_, identity, marks_);
    return IdentityOf(*listed_) == identity ? listed_ : nullptr;
  }

  const LaneLoaderOptions options_;
  const std::chrono::milliseconds retry_for_;
  const std::shared_ptr<LocalCache> copies_;
  const std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  Data listed_;
  std::deque<Data> kept_;  // The newest first.
  std::optional<PassSequence> sequence_;
  FileMarks marks_;
  std::optional<MachineAgreement> agreement_;
};

}  // namespace

std::shared_ptr<Catalog> FileCatalog(const LaneLoaderOptions& options,
                                     const ClientOptions& client) {
  return std::make_shared<Files>(options, client);
}

}  // namespace riomaster
