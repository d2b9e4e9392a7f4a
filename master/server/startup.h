#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "master/server/master.h"

namespace riomaster {

using Datasets = std::map<std::string, std::shared_ptr<const Dataset>>;

struct Startup {
  std::vector<Change> history;  // With its datasets indexed.
  size_t stored_bytes = 0;
  bool edited = false;    // The log no longer leads to `history`, so a snapshot must replace it.
  Datasets new_datasets;  // Of flags, and not yet stored.
};

// The datasets that this process has indexed, so that taking over needs no reading.
class JobFiles {
 public:
  JobFiles(const MasterOptions& options, LoadProgress& progress)
      : options_(options), progress_(progress) {}

  // Does nothing the second time. Whether a bad file matters is only known in Attach().
  Status IndexFlagDatasets();
  // Finds the data of what a store holds, and refuses any that differs from the stored one.
  StatusOr<Startup> Attach(std::string_view stored);

  // Keeps what a leader has indexed.
  void Remember(Datasets datasets) { of_store_ = std::move(datasets); }

 private:
  Status Attach(DatasetAdded& stored);
  StatusOr<std::shared_ptr<const Dataset>> Resume(DatasetAdded& stored);
  bool Grows(const DatasetAdded& stored) const;
  Status Admit(const Datasets& new_datasets);

  const MasterOptions& options_;
  LoadProgress& progress_;
  Datasets of_flags_;
  std::map<std::string, Status> if_new_;  // Why each of those cannot start a new job.
  Datasets of_store_;
  std::set<std::string> admitted_;
};

// Indexes the files of a SetDataset. Errors are the protocol's.
StatusOr<std::shared_ptr<const Dataset>> LoadUnderRoot(const SetDatasetRequest& request,
                                                       const MasterOptions& options,
                                                       LoadProgress& progress);
// The files that a dataset which grows has now. One without `globs` is a flag's.
StatusOr<std::shared_ptr<const Dataset>> ListAgain(const DatasetAdded& dataset,
                                                   const MasterOptions& options,
                                                   LoadProgress& progress);

}  // namespace riomaster
