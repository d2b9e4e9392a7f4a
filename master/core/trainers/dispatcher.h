#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "master/core/trainers/leases.h"
#include "master/core/trainers/locality.h"
#include "master/core/trainers/triage.h"

namespace riomaster {

// A GetTask that has not been answered yet.
struct Poll {
  PollId id;
  GetTaskRequest request;
  std::vector<std::string> stale;  // Of the leases that it reported as finished.
  Time deadline;
  const Trainer* trainer = nullptr;  // If it has a name.
};

inline GetTaskReply InState(std::string_view state) { return {.state = std::string(state)}; }

// Chooses what a poll gets.
class Dispatcher {
 public:
  Dispatcher(Journal& journal, Leases& leases) : journal_(journal), leases_(leases) {}

  // The poll's reply, unless it is to get tasks or to wait. Opens the next pass if the poll is for
  // it.
  std::optional<StatusOr<GetTaskReply>> Resolve(const Poll& poll, const DatasetState& dataset);
  // The leases that an earlier copy of the request got, if any are live.
  std::optional<GetTaskReply> Repeat(const Poll& poll) const;
  // For a dataset that needs triage. The poll may have to wait although records are todo.
  std::optional<GetTaskReply> GrantInTrouble(const Poll& poll, const DatasetState& dataset,
                                             uint64_t takers);
  // Needs parts that are todo. `takers` counts this poll and those that are served right after
  // it.
  GetTaskReply Grant(const Poll& poll, const DatasetState& dataset, uint64_t takers);

 private:
  Part NextPart(const DatasetState& dataset, const Trainer* trainer);
  uint64_t FairShare(const Trainer& trainer, const DatasetState& dataset) const;
  Task Describe(const Lease& lease, bool span_per_chunk) const;

  Journal& journal_;
  Leases& leases_;
  const State& state_ = journal_.state();
  const CoreOptions& options_ = journal_.options();
  Triage triage_{journal_};
  std::map<uint64_t, Locality> localities_;  // By DatasetState::generation.
};

}  // namespace riomaster
