#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <map>
#include <string>

#include "master/core/ledger/change.h"
#include "master/core/ledger/pass.h"
#include "master/core/ledger/results.h"
#include "master/core/ledger/roster.h"

namespace riomaster {

// Failures with no success since, that no record is known to be the cause of.
struct Streak {
  uint64_t failures = 0;
  uint64_t began_ms = 0;
  uint64_t last_ms = 0;
  std::string first;

  bool is_outage() const { return failures >= 3; }
};

struct DatasetState {
  DatasetAdded definition;
  Pass pass;
  DatasetMeta meta;
  // These four are not stored.
  uint64_t generation = 0;  // Another, in the whole state, each time that `pass` is replaced.
  uint64_t consumed = 0;    // Since this master took over, in all passes.
  uint64_t ran_dry_ms = 0;  // When it was last seen with nothing to hand out.
  Streak streak;

  std::vector<Choice> choices;  // The oldest first.

  const std::string& name() const { return definition.name; }
  const Dataset& data() const { return *definition.data; }
  bool IsInPassOf(const Checkpoint& checkpoint) const {
    return checkpoint.pass == pass.number() && checkpoint.order == pass.order() &&
           checkpoint.dataset == definition.identity;
  }
  uint64_t LostInAllPasses() const {
    uint64_t lost = meta.lost_before_past + pass.lost();
    for (const PastPass& past : meta.past) lost += past.lost;
    return lost;
  }
  bool grows() const { return definition.listed != nullptr; }
  // What its globs have matched last.
  const Dataset& matched() const { return grows() ? *definition.listed : data(); }
  // Whether a trainer without work may have been idle because there was none.
  bool Excuses(const Trainer& trainer) const {
    return trainer.generation != generation || ran_dry_ms >= trainer.pace.paused_at().value_or(0);
  }
};

struct Lease {
  Leased grant;
  DatasetState* dataset;
  Trainer* trainer;  // Null if it has no name.
  uint64_t consumed = 0;
  std::optional<uint64_t> reached;  // Not stored, since the next heartbeat says it again.

  bool has_work_in_hand() const { return reached && (*reached == 0 || *reached > consumed); }
  const TaskRun& run() const { return grant.part.run; }
  TaskRun rest() const { return {run().task, run().begin + consumed, run().end}; }
};

// Everything that survives a restart. Apply is the only way to change that.
class State {
 public:
  explicit State(const std::vector<Change>& history = {});

  void Apply(const Change& change);
  // Returns whether that is news.
  bool NoteReached(LeaseId id, uint64_t reached);

  // Encoded changes that build this state from nothing. Equal states give equal bytes.
  std::string Snapshot() const;

  // These return null if there is none. A lease may move at the next change.
  const DatasetState* FindDataset(std::string_view name) const;
  const Lease* FindLease(LeaseId id) const;
  const Trainer* FindTrainer(const std::string& name) const { return roster_.Find(name); }

  const std::map<std::string, DatasetState, std::less<>>& datasets() const { return datasets_; }
  const absl::flat_hash_map<LeaseId, Lease>& leases() const { return leases_; }
  // Sorted, so that hash order decides nothing.
  std::vector<LeaseId> LeaseIds() const;
  // Whether the model is trained on it: `train`, or in a job without that, any but `eval`.
  bool MovesModel(std::string_view dataset) const;
  const Roster& roster() const { return roster_; }
  const Results& results() const { return results_; }
  const WorkDone& work() const { return work_; }
  const JobState& job() const { return job_; }
  const std::optional<Model>& latest_model() const { return latest_model_; }
  const std::optional<Model>& best_model() const { return best_model_; }
  uint64_t clock_ms() const { return clock_ms_; }

 private:
  void On(const DatasetAdded& change);
  void On(const DatasetDropped& change);
  void On(const DatasetRedefined& change);
  void On(const FilesChosen& change);
  void On(const ChoicesSet& change) { datasets_.at(change.dataset).choices = change.choices; }
  void On(const NextPassOpened& change);
  void On(const Restored& change);
  void On(const Advanced& change);
  void On(const LoaderMoved& change);
  void On(const SkippedEarlier& change);
  void On(const Leased& change);
  void On(const Progressed& change);
  void On(const Skipped& change);
  void On(const Finished& change);
  void On(const Returned& change);
  void On(const Narrowed& change);
  void On(const TrainerUpdated& change);
  void On(const TrainerLeft& change) { roster_.Remove(change.name); }
  void On(const Seated& change) { roster_.Seat(change.name); }
  void On(const ClockSet& change) { clock_ms_ = change.ms; }
  void On(const JobUpdated& change);
  void On(const ModelReported& change);
  void On(const Credited& change);
  void On(const Debited& change);
  void On(const ResultsSet& change);
  void On(const WorkDone& change) { work_ = change; }
  void Employ(Trainer& trainer, const DatasetState& dataset);
  ResultRow& RowOf(Trainer& trainer, const DatasetState& dataset);
  void Credit(Trainer* trainer, DatasetState& dataset, uint64_t records);

  void Consume(Lease& lease, uint64_t consumed);
  void Forget(const Lease& lease);
  void VoidLeases(const DatasetState& dataset);

  std::map<std::string, DatasetState, std::less<>> datasets_;
  absl::flat_hash_map<LeaseId, Lease> leases_;
  Roster roster_;
  Results results_;
  WorkDone work_;
  JobState job_;
  std::optional<Model> latest_model_;
  std::optional<Model> best_model_;
  uint64_t clock_ms_ = 0;
  uint64_t generations_ = 0;
};

// Takes out all that concerns a dataset.
void EraseDataset(const std::string& name, std::vector<Change>& history);

// Splits what State::Snapshot and Effects::changes hold.
StatusOr<std::vector<Change>> DecodeChanges(std::string_view bytes);

}  // namespace riomaster
