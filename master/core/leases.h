#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "master/core/deadlines.h"
#include "master/core/journal.h"
#include "master/core/lease_deadlines.h"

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

  // The result may move at the next change. `trainer` and `request_id` may be empty.
  const Lease& Grant(const DatasetState& dataset, Part part, const std::string& trainer,
                     const std::string& request_id);

  // These take live leases, and reports that CheckProgress has passed.
  // Returns whether the consumed prefix grew.
  bool RecordProgress(LeaseId id, uint64_t consumed, const std::vector<SkipReport>& skipped);
  void RenewDeadline(const Lease& lease);
  void Finish(LeaseId id);
  // Queues the rest again, at no cost.
  void Release(LeaseId id);
  // Queues all but its first `keep` records, at no cost. Those that are consumed stay with it. A
  // lease of no records ends.
  void HandBackTail(LeaseId id, uint64_t keep);
  // Queues the rest again, or skips it if its attempts are used up. `silence` is how long its
  // trainer has not been heard.
  void Fail(LeaseId id, SkipCause cause, std::string_view detail, Duration silence = {});

  void ReleaseAllOf(const Trainer& trainer);
  // For a trainer that went silent. It keeps the leases of datasets that it owns.
  void LoseAllOf(const Trainer& trainer, Duration silence);

  void FailExpired(absl::FunctionRef<Duration(const Trainer&)> silence_of);
  void RenewAllDeadlines() { deadlines_.RenewAll(journal_.now()); }

 private:
  Journal& journal_;
  const State& state_ = journal_.state();
  const CoreOptions& options_ = journal_.options();
  LeaseDeadlines deadlines_{state_};
  uint64_t granted_ = 0;
};

}  // namespace riomaster
