#include "loader/catalog/catalog.h"

#include <mutex>

namespace riomaster {
namespace {

class Master final : public Catalog {
 public:
  Master(std::shared_ptr<Session> session, const LaneLoaderOptions& options)
      : session_(std::move(session)),
        dataset_(options.dataset),
        rank_(options.rank),
        ranks_(options.ranks) {}

  StatusOr<Checkpoint> Start(const Interrupted& interrupted) override {
    const GetPlanRequest request{.dataset = dataset_, .job_id = session_->options().job_id};
    RIO_ASSIGN_OR_RETURN(const GetPlanReply reply, session_->rpc().Call(request, {interrupted}));
    const std::lock_guard lock(mutex_);
    grows_ = reply.grows.value_or(false);
    if (reply.max_skipped) {
      RIO_ASSIGN_OR_RETURN(max_skipped_, SkipLimit::Parse(*reply.max_skipped));
    }
    return DecodeCheckpoint(reply.checkpoint);
  }

  StatusOr<bool> Grows(const Interrupted& interrupted) override {
    std::unique_lock lock(mutex_);
    if (grows_) return *grows_;
    lock.unlock();
    RIO_RETURN_IF_ERROR(Start(interrupted).status());
    return Grows(interrupted);
  }

  StatusOr<FileSet> ChooseFiles(const std::string& key, const Interrupted& interrupted) override {
    const ChooseFilesRequest request{
        dataset_, key, session_->options().job_id, session_->trainer(), rank_, ranks_};
    RIO_ASSIGN_OR_RETURN(const GetCheckpointReply reply,
                         session_->rpc().Call(request, {interrupted}));
    RIO_ASSIGN_OR_RETURN(const Checkpoint start, DecodeCheckpoint(reply.checkpoint));
    return FileSet{start.dataset};
  }

  Status LeaveFiles(const std::string& key, bool finished) override {
    const ChooseFilesRequest request{
        dataset_, key, session_->options().job_id, session_->trainer(), rank_, ranks_, finished};
    return session_->rpc().Call(request, {.hurried = true, .quiet = true}).status();
  }

  StatusOr<LocateRecordsReply> Locate(const Checkpoint& base, const std::vector<Range>& ranges,
                                      bool read_only, const Interrupted& interrupted) override {
    const LocateRecordsRequest request{Owner(), dataset_,  EncodeCheckpoint(base),
                                       ranges,  read_only, session_->options().job_id};
    for (std::optional<std::string> said;;) {
      StatusOr<LocateRecordsReply> reply = session_->rpc().Call(request, {interrupted});
      if (!reply.ok() || reply->state == kStateOk) return reply;
      if (reply->state == kStateStopped)
        return absl::AbortedError("the master stopped the job: " + reply->reason.value_or(""));
      if (std::exchange(said, reply->reason) != reply->reason)
        session_->options().warn(reply->reason.value_or(""));
      RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(100), interrupted));
    }
  }

  ReadGuard::DamageCheck damage_check() override { return ReadGuard::MasterOf(session_, dataset_); }

  std::optional<SkipLimit> max_skipped() override {
    const std::lock_guard lock(mutex_);
    return max_skipped_;
  }

  void SetOwner(const std::string& owner) override {
    const std::lock_guard lock(mutex_);
    owner_ = owner;
  }

 private:
  std::string Owner() {
    const std::lock_guard lock(mutex_);
    return owner_;
  }

  const std::shared_ptr<Session> session_;
  const std::string dataset_;
  const uint64_t rank_;
  const uint64_t ranks_;
  std::mutex mutex_;
  std::string owner_;
  std::optional<bool> grows_;
  std::optional<SkipLimit> max_skipped_;
};

}  // namespace

std::shared_ptr<Catalog> MasterCatalog(std::shared_ptr<Session> session,
                                       const LaneLoaderOptions& options) {
  return std::make_shared<Master>(std::move(session), options);
}

}  // namespace riomaster
