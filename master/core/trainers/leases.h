#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "master/core/ledger/journal.h"
#include "master/core/trainers/deadlines.h"
#include "master/core/trainers/lease_deadlines.h"

namespace riomaster {

// In the order of their grant, so that hash order decides nothing.
std::vector<LeaseId> LeasesOf(const Trainer& trainer);

// Refuses a report that does not fit its lease.
Status CheckProgress(const Lease& lease, uint64_t consumed, const std::vector<SkipReport>& skipped);

// How leases begin, advance and end: their ids, their deadlines and the attempts that they use up.
class Leases {
 public:
  // The leases that the state has get fresh deadlines.
  explicit Leases(Journal& journal);

  // The result may move at the next change.
  const Lease& Grant(const DatasetState& dataset, Part part, const GetTaskRequest& request);

  // These take live leases, and reports that CheckProgress has passed.
  // Returns whether the trainer has moved on.
  bool RecordProgress(LeaseId id, const LeaseProgress& progress);
  void RenewDeadline(const Lease& lease);
  void Finish(LeaseId id);
  // Queues the rest again, at no cost.
  void Release(LeaseId id);
  // Queues all but its first `keep` records, at no cost. Those that are consumed stay with it. A
  // lease of no records ends.
  void HandBackTail(LeaseId id, uint64_t keep);
  // Queues the rest again, or skips what has used up its attempts. `silence` is how long its
  // trainer has not been heard.
  void Fail(LeaseId id, SkipCause cause, std::string_view detail, Duration silence = {});

  void ReleaseAllOf(const Trainer& trainer);
  // For a trainer that went silent. It keeps the leases of datasets that it owns.
  void LoseAllOf(const Trainer& trainer, Duration silence);

  void FailExpired(absl::FunctionRef<Duration(const Trainer&)> silence_of);
  void RenewAllDeadlines() { deadlines_.RenewAll(journal_.now()); }

 private:
  void NoteEndOfOutage(const DatasetState& dataset);

  Journal& journal_;
  const State& state_ = journal_.state();
  const CoreOptions& options_ = journal_.options();
  LeaseDeadlines deadlines_{state_};
  uint64_t granted_ = 0;
};

}  // namespace riomaster
