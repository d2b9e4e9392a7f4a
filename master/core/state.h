#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <map>
#include <string>

#include "master/core/change.h"
#include "master/core/pass.h"

namespace riomaster {

struct DatasetState {
  DatasetAdded definition;
  Pass pass;
  Standing standing;

  const std::string& name() const { return definition.name; }
  const Dataset& data() const { return *definition.data; }
};

struct Lease {
  Leased grant;
  DatasetState* dataset;
  uint64_t consumed = 0;

  const TaskRun& run() const { return grant.part.run; }
  TaskRun rest() const { return {run().task, run().begin + consumed, run().end}; }
};

struct Trainer {
  TrainerProfile profile;
  // The live leases of each request id, in the order of their grant.
  absl::flat_hash_map<std::string, absl::InlinedVector<LeaseId, 1>> requests;
  absl::flat_hash_set<LeaseId> leases;
};

// Everything that survives a restart. Apply is the only way to change it.
class State {
 public:
  void Apply(const Change& change);

  // Encoded changes that build this state from nothing. Equal states give equal bytes.
  std::string Snapshot() const;

  // These return null if there is none. A lease or trainer may move at the next change.
  const DatasetState* FindDataset(std::string_view name) const;
  const Lease* FindLease(LeaseId id) const;
  const Trainer* FindTrainer(const std::string& name) const;

  const std::map<std::string, DatasetState, std::less<>>& datasets() const { return datasets_; }
  const absl::flat_hash_map<LeaseId, Lease>& leases() const { return leases_; }
  const absl::flat_hash_map<std::string, Trainer>& trainers() const { return trainers_; }

 private:
  void On(const DatasetAdded& change);
  void On(const DatasetDropped& change);
  void On(const NextPassOpened& change);
  void On(const Restored& change);
  void On(const Leased& change);
  void On(const Progressed& change);
  void On(const Skipped& change);
  void On(const Finished& change);
  void On(const Returned& change);
  void On(const TrainerUpdated& change);
  void On(const TrainerLeft& change);

  void Consume(Lease& lease, uint64_t consumed);
  void Forget(const Lease& lease);
  void VoidLeases(const DatasetState& dataset);

  std::map<std::string, DatasetState, std::less<>> datasets_;
  absl::flat_hash_map<LeaseId, Lease> leases_;
  absl::flat_hash_map<std::string, Trainer> trainers_;
};

// Splits what State::Snapshot and Core::TakeChanges give.
StatusOr<std::vector<Change>> DecodeChanges(std::string_view bytes);

}  // namespace riomaster
