#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "client/read_guard.h"
#include "loader/plan.h"
#include "recordio/slice_reader.h"

namespace riomaster {

// Follows a plan, and reads one rank's records ahead within bounds.
class PlanReader {
 public:
  // Starts a thread, which goes on until the result is dropped. `request` names the owner and the
  // dataset.
  static std::shared_ptr<PlanReader> Start(const std::shared_ptr<Session>& session,
                                           GetPlanRequest request, const Checkpoint& from,
                                           const PlanShape& shape, uint64_t rank);
  PlanReader(const std::shared_ptr<Session>& session, GetPlanRequest request)
      : session_(session), request_(std::move(request)), guard_(session, request_.dataset) {}

  // It must not be called after the end.
  StatusOr<Batch> Next();
  // Some of the files of the plan, for any rank, as this machine names them.
  std::vector<std::string> files() const;

 private:
  struct LaneReader {
    recordio::SliceReader slices{nullptr, /*ahead_bytes=*/uint64_t{8} << 20};
    recordio::Block block;
    uint64_t next = 0;  // In the block.
    TaskRun rest;
  };

  Status Run(const Checkpoint& from, const PlanShape& shape, uint64_t rank);
  StatusOr<GetPlanReply> FetchPage();
  StatusOr<Task> NextPart();
  Status Read(const Plan::Lane& lane, LaneReader& reader, Batch& batch);
  Status Emit(Batch batch);
  void End(const Status& status);

  const std::shared_ptr<Session> session_;
  GetPlanRequest request_;
  ReadGuard guard_;
  std::deque<Task> page_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Batch> batches_;
  size_t bytes_ = 0;
  std::vector<std::string> files_;
  Status failure_;
  std::atomic<bool> stopped_ = false;
};

// The error for a reply that says `stopped`.
Status StopError(const GetPlanReply& reply);

}  // namespace riomaster
