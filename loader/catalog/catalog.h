#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/read_guard.h"
#include "dataset/growth/growth.h"
#include "riomaster/checkpoint.h"
#include "riomaster/errors.h"
#include "riomaster/lane_loader.h"

namespace riomaster {

// Where a loader learns of its dataset: from a master, from the files, or from its length.
// Thread-safe.
class Catalog {
 public:
  virtual ~Catalog() = default;

  // The start of pass 0.
  virtual StatusOr<Checkpoint> Start(const Interrupted& interrupted) = 0;
  // The first of the records in these ranges of what `base` leaves. Unless `read_only`, it waits
  // while the job does, and fails if the job is over.
  virtual StatusOr<LocateRecordsReply> Locate(const Checkpoint& base,
                                              const std::vector<Range>& ranges, bool read_only,
                                              const Interrupted& interrupted) = 0;
  virtual ReadGuard::DamageCheck damage_check() = 0;
  // The master's, as it was at the last Start().
  virtual std::optional<SkipLimit> max_skipped() { return std::nullopt; }
  // The name of the rank that has claimed the dataset.
  virtual void SetOwner(const std::string& /*owner*/) {}

  // The rest is for a dataset that grows. Locate() then also takes the files that it had earlier.
  virtual StatusOr<bool> Grows(const Interrupted& interrupted) = 0;
  // Takes a state's marks.
  virtual void Recall(const FileMarks& /*marks*/) {}
  // The files as they are now. With a `key`, as the first rank to give that key has found them.
  virtual StatusOr<FileSet> ChooseFiles(const std::string& key, const Interrupted& interrupted) = 0;
  // This rank is done with the files of that key. `finished` says that it has read their pass.
  virtual Status LeaveFiles(const std::string& key, bool finished) = 0;
  // Until this rank sees the files that another may have chosen.
  virtual Status AwaitFiles(const FileSet& /*files*/, const Interrupted& /*interrupted*/) {
    return {};
  }
  virtual void Close() {}
};

// Whether Locate() has failed because the files are not those of its `base`.
inline bool IsMisfit(const Status& error) {
  return absl::IsInvalidArgument(error) || kCheckpointMismatch.Matches(error);
}

std::shared_ptr<Catalog> MasterCatalog(std::shared_ptr<Session> session,
                                       const LaneLoaderOptions& options);
std::shared_ptr<Catalog> FileCatalog(const LaneLoaderOptions& options, const ClientOptions& client);
std::shared_ptr<Catalog> IndexCatalog(const LaneLoaderOptions& options);

}  // namespace riomaster
