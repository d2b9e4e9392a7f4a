#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "client/session.h"
#include "loader/plan.h"
#include "recordio/slice_reader.h"

namespace riomaster {

// Follows a plan on a thread of its own, and reads one rank's records ahead within bounds.
class PlanReader {
 public:
  // `request` names the owner and the dataset.
  PlanReader(Session& session, GetPlanRequest request, const Checkpoint& from,
             const PlanShape& shape, uint64_t rank);
  ~PlanReader();

  // It must not be called after the end.
  StatusOr<Batch> Next(const Interrupted& interrupted);
  // Some of the files of the plan, for any rank, as this machine names them.
  std::vector<std::string> files() const;

 private:
  struct LaneReader {
    recordio::SliceReader slices;
    recordio::Block block;
    uint64_t next = 0;  // In the block.
    TaskRun rest;
  };

  Status Run(const Checkpoint& from, const PlanShape& shape, uint64_t rank);
  StatusOr<GetPlanReply> FetchPage();
  StatusOr<Task> NextPart();
  Status Read(const Plan::Lane& lane, LaneReader& reader, Batch& batch) const;
  Status Emit(Batch batch);

  Session& session_;
  GetPlanRequest request_;
  std::deque<Task> page_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Batch> batches_;
  size_t bytes_ = 0;
  std::vector<std::string> files_;
  Status failure_;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

// The error for a reply that says `stopped`.
Status StopError(const GetPlanReply& reply);

}  // namespace riomaster
