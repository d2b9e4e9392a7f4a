#include "master/core/ledger/state.h"

#include <algorithm>
#include <ranges>

#include "base/planted_bug.h"

namespace riomaster {
namespace {

// The state must not grow with the history.
constexpr size_t kMaxPastPasses = 1000;
constexpr size_t kMaxPastRuns = 10000;
constexpr size_t kCompleteChoicesKept = 16;     // For requests that are repeated.
constexpr size_t kMaxTakers = size_t{1} << 20;  // Of a dataset's choices together.
constexpr size_t kMaxChoices = 4096;

void ForgetOldPasses(DatasetMeta& meta) {
  std::vector<PastPass>& past = meta.past;
  if (past.size() > kMaxPastPasses) {
    meta.lost_before_past += past.front().lost;
    past.erase(past.begin());
  }
  size_t runs = 0;  // The pass that just ended keeps its runs, however many.
  for (auto older = past.rbegin() + 1; older != past.rend(); ++older) {
    runs += older->runs.size();
    if (runs > kMaxPastRuns) older->runs = {};
  }
}

void Remember(const Pass& pass, DatasetMeta& meta) {
  if (pass.records().skipped == 0) return;
  meta.past.push_back(
      {pass.order(), pass.number(), pass.records().skipped, pass.lost(), pass.Skips()});
  ForgetOldPasses(meta);
}

void ForgetOldChoices(std::vector<Choice>& choices) {
  std::vector<Choice> kept;
  size_t complete = 0;
  size_t takers = 0;
  for (Choice& choice : std::views::reverse(choices)) {
    if (AllCame(choice.takers) && ++complete > kCompleteChoicesKept) continue;
    takers += choice.takers.size();
    if (takers > kMaxTakers || kept.size() == kMaxChoices) break;
    kept.push_back(std::move(choice));
  }
  std::ranges::reverse(kept);
  choices = std::move(kept);
}

template <class Map, class Key>
auto* Find(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

State::State(const std::vector<Change>& history) {
  for (const Change& change : history) Apply(change);
  for (auto& [name, dataset] : datasets_) dataset.consumed = 0;
  for (const Trainer* trainer : roster_.ByArrival()) {
    roster_.At(trainer->name).succeeded_at = 0;
    Pace& pace = roster_.At(trainer->name).pace = {};
    const bool partial = std::ranges::any_of(
        trainer->leases, [this](LeaseId id) { return leases_.at(id).consumed > 0; });
    if (!trainer->leases.empty())
      pace.Rejoin(clock_ms_, static_cast<double>(trainer->rate) / 1000, partial);
  }
}

const DatasetState* State::FindDataset(std::string_view name) const {
  return Find(datasets_, name);
}
const Lease* State::FindLease(LeaseId id) const { return Find(leases_, id); }

bool State::MovesModel(std::string_view dataset) const {
  return dataset == kTrainDataset ||
         (dataset != kEvalDataset && FindDataset(kTrainDataset) == nullptr);
}

void State::Apply(const Change& change) {
  std::visit([this](const auto& record) { this->On(record); }, change);
}

bool State::NoteReached(LeaseId id, uint64_t reached) {
  Lease& lease = leases_.at(id);
  reached = std::min(reached, lease.run().size());
  if (lease.reached >= reached) return false;
  lease.reached = reached;
  return true;
}

void State::On(const DatasetAdded& change) {
  RIO_CHECK(change.data && !datasets_.contains(change.name));
  datasets_.emplace(
      change.name,
      DatasetState{change, Pass(*change.data, {.order = change.order}), {}, ++generations_});
}

void State::On(const DatasetDropped& change) {
  VoidLeases(datasets_.at(change.name));
  datasets_.erase(change.name);
}

void State::On(const DatasetRedefined& change) {
  DatasetState& dataset = datasets_.at(change.definition.name);
  if (change.definition.data != dataset.definition.data) {
    VoidLeases(dataset);
    for (PastPass& past : dataset.meta.past)
      past.files = past.files.value_or(dataset.definition.identity);
    dataset.pass = Pass(*change.definition.data, {dataset.pass.order(), dataset.pass.number()});
    dataset.generation = ++generations_;
  }
  dataset.definition = change.definition;
}

void State::On(const FilesChosen& change) {
  std::vector<Choice>& choices = datasets_.at(change.dataset).choices;
  if (change.ranks) {
    std::erase_if(choices, [&](const Choice& choice) { return choice.key == change.key; });
    ForgetOldChoices(choices);
    choices.push_back({change.key, change.files, std::vector<uint32_t>(*change.ranks)});
  }
  Choice& choice = *std::ranges::find(choices, change.key, &Choice::key);
  choice.takers.at(change.rank) = change.taker;
  choice.taken_ms = clock_ms_;
}

void State::On(const NextPassOpened& change) {
  DatasetState& dataset = datasets_.at(change.dataset);
  RIO_CHECK(dataset.pass.complete());
  VoidLeases(dataset);
  Remember(dataset.pass, dataset.meta);
  dataset.generation = ++generations_;
  dataset.pass =
      Pass(dataset.data(), {.order = dataset.pass.order(), .number = dataset.pass.number() + 1});
}

void State::On(const Restored& change) {
  DatasetState& dataset = datasets_.at(change.dataset);
  VoidLeases(dataset);
  dataset.pass = Pass(dataset.data(), change.pass);
  dataset.meta = change.meta;
  dataset.streak = {};
  dataset.generation = ++generations_;
}

void State::On(const Advanced& change) {
  DatasetState& dataset = datasets_.at(change.dataset);
  VoidLeases(dataset);
  dataset.pass = Pass(dataset.data(), ImageAfter(dataset.pass.Image(), change));
  dataset.generation = ++generations_;
}

void State::On(const LoaderMoved& change) {
  datasets_.at(change.dataset).pass.MoveLoader(change.progress);
}

void State::On(const SkippedEarlier& change) {
  DatasetState& dataset = datasets_.at(change.dataset);
  std::vector<PastPass>& passes = dataset.meta.past;
  auto past = std::ranges::lower_bound(passes, change.pass, {}, &PastPass::number);
  if (past == passes.end() || past->number != change.pass)
    past = passes.insert(
        past, {.order = dataset.pass.order(), .number = change.pass, .files = change.files});
  const LoaderProgress ended{.dropped = past->skipped - past->lost, .damaged = past->lost};
  Pass pass(dataset.data(), {.order = past->order, .skipped = past->runs, .loader = ended});
  pass.Skip(change.skipped);
  *past = {past->order, past->number, pass.records().skipped,
           pass.lost(), pass.Skips(), past->files};
  if (passes.size() > kMaxPastPasses) ForgetOldPasses(dataset.meta);
}

void State::On(const Leased& change) {
  DatasetState& dataset = datasets_.at(change.dataset);
  dataset.pass.Lease(change.part.run);
  job_.dispatched = job_.dispatched || MovesModel(change.dataset);
  if (!work_.began_ms) work_.began_ms = clock_ms_;
  Trainer* trainer = change.trainer.empty() ? nullptr : &roster_.At(change.trainer);
  RIO_CHECK(leases_.try_emplace(change.lease, Lease{change, &dataset, trainer}).second);
  if (trainer != nullptr) Employ(*trainer, dataset);
  if (!dataset.pass.has_todo()) dataset.ran_dry_ms = clock_ms_;
  if (trainer == nullptr) return;
  // Time without work is not held against it.
  if (ResultRow& row = RowOf(*trainer, dataset); trainer->leases.empty())
    row.counted_until_ms = clock_ms_;
  trainer->leases.insert(change.lease);
  trainer->stuck = false;
  if (!change.request_id.empty()) trainer->requests[change.request_id].push_back(change.lease);
}

void State::On(const Progressed& change) { Consume(leases_.at(change.lease), change.consumed); }

void State::On(const Skipped& change) {
  datasets_.at(change.dataset).pass.Skip(change.skipped);
  work_.until_ms = clock_ms_;
}

void State::On(const Finished& change) {
  Lease& lease = leases_.at(change.lease);
  Consume(lease, lease.run().size());
  Forget(lease);
}

void State::On(const Returned& change) {
  const Lease& lease = leases_.at(change.lease);
  lease.dataset->pass.Requeue(lease.rest(), change.tries);
  if (change.failed && lease.trainer != nullptr) {
    ResultRow& row = RowOf(*lease.trainer, *lease.dataset);
    row.counted_until_ms = std::min(clock_ms_, row.counted_until_ms + change.silent_ms);
    ++row.failures;
    Credit(lease.trainer, *lease.dataset, 0);  // For the time.
    lease.trainer->succeeded_at = 0;
    lease.trainer->stuck |= change.stuck;
  }
  if (!change.unexplained.empty()) {
    Streak& streak = lease.dataset->streak;
    if (streak.failures == 0) streak = {.began_ms = clock_ms_, .first = change.unexplained};
    ++streak.failures;
    ++lease.trainer->unexplained;
    streak.last_ms = clock_ms_;
  }
  Forget(lease);
}

void State::On(const Narrowed& change) {
  datasets_.at(change.dataset).pass.Requeue(change.part.run, change.part.tries);
}

void State::On(const TrainerUpdated& change) { roster_.Update(change.name, change.registration); }

void State::On(const JobUpdated& change) {
  job_ = change.job;
  roster_.set_version(change.membership_version);
}

void State::On(const ModelReported& change) {
  latest_model_ = change.model;
  if (change.best) best_model_ = change.model;
}

void State::On(const Credited& change) {
  job_.dispatched |= change.records > 0 && MovesModel(change.dataset);
  if (!work_.began_ms) work_.began_ms = clock_ms_;
  Trainer& owner = roster_.At(change.trainer);
  DatasetState& dataset = datasets_.at(change.dataset);
  // A batch counts as consumed before its step, so the first says nothing of the pace.
  if (owner.pace.paused_at()) owner.pace.Rejoin(clock_ms_);
  Employ(owner, dataset);
  Credit(&owner, dataset, change.records);
  if (change.records > 0) owner.pace.Report(clock_ms_, change.records, /*partial=*/true);
  if (dataset.pass.complete()) owner.pace.Pause(clock_ms_);
}

void State::On(const Debited& change) {
  ResultRow& row = results_.Row(roster_.At(change.trainer), change.dataset, change.pass, clock_ms_);
  const uint64_t records = std::min(change.records, row.records);
  row.records -= records;
  work_.records -= records;
  uint64_t& consumed = datasets_.at(change.dataset).consumed;
  consumed -= std::min(records, consumed);
}

void State::On(const ResultsSet& change) {
  results_ = Results(change.rows);
  for (const Trainer* trainer : roster_.ByArrival()) roster_.At(trainer->name).row.reset();
  work_ = {};  // A snapshot of release 0.1 has no WorkDone, so its rows stand in.
  for (const ResultRow& row : change.rows) {
    const uint64_t began_ms = row.counted_until_ms - std::min(row.counted_until_ms, row.busy_ms);
    work_ = {std::min(began_ms, work_.began_ms.value_or(began_ms)),
             std::max(work_.until_ms, row.counted_until_ms), work_.records + row.records};
    if (roster_.Find(row.trainer) != nullptr) roster_.Measure(roster_.At(row.trainer), row);
  }
}

void State::Employ(Trainer& trainer, const DatasetState& dataset) {
  trainer.pace.Resume(clock_ms_, dataset.Excuses(trainer));
  if (std::exchange(trainer.generation, dataset.generation) != dataset.generation)
    trainer.dataset = dataset.name();
}

ResultRow& State::RowOf(Trainer& trainer, const DatasetState& dataset) {
  return results_.Row(trainer, dataset.name(), dataset.pass.number(), clock_ms_);
}

void State::Credit(Trainer* trainer, DatasetState& dataset, uint64_t records) {
  dataset.consumed += records;
  work_.records += records;
  if (records > 0) work_.until_ms = clock_ms_;
  if (trainer == nullptr) return;
  ResultRow& row = RowOf(*trainer, dataset);
  row.records += records;
  row.busy_ms += clock_ms_ - std::exchange(row.counted_until_ms, clock_ms_);
  roster_.Measure(*trainer, row);
}

void State::Consume(Lease& lease, uint64_t consumed) {
  RIO_CHECK(lease.consumed <= consumed && consumed <= lease.run().size());
  Pass& pass = lease.dataset->pass;
  const uint64_t before = pass.records().done;
  pass.Consume({lease.run().task, lease.rest().begin, lease.run().begin + consumed});
  const uint64_t records = pass.records().done - before;
  Credit(lease.trainer, *lease.dataset, records);
  if (records > 0) lease.dataset->streak.failures = 0;
  if (lease.trainer != nullptr && records > 0) {
    lease.trainer->succeeded_at = work_.records;
    lease.trainer->unexplained = 0;
    lease.trainer->pace.Report(clock_ms_, records,
                               /*partial=*/consumed - lease.consumed < lease.run().size());
  }
  lease.consumed = consumed;
  if (lease.dataset->meta.owner.empty()) lease.dataset->meta.shared_progress = true;
}

void State::Forget(const Lease& lease) {
  const Leased& grant = lease.grant;
  const LeaseId id = grant.lease;
  if (lease.trainer != nullptr) {
    Trainer& trainer = *lease.trainer;
    trainer.leases.erase(id);
    if (trainer.leases.empty()) trainer.pace.Pause(clock_ms_);
    if (!lease.dataset->pass.has_todo()) lease.dataset->ran_dry_ms = clock_ms_;
    if (const auto request = trainer.requests.find(grant.request_id);
        request != trainer.requests.end()) {
      request->second.erase(std::ranges::find(request->second, id));
      if (request->second.empty()) trainer.requests.erase(request);
    }
  }
  leases_.erase(id);
}

void State::VoidLeases(const DatasetState& dataset) {
  std::vector<LeaseId> ids;
  for (const auto& [id, lease] : leases_) {
    if (lease.dataset == &dataset) ids.push_back(id);
  }
  for (const LeaseId id : ids) Forget(leases_.at(id));
}

std::vector<LeaseId> State::LeaseIds() const {
  std::vector<LeaseId> ids;
  ids.reserve(leases_.size());
  for (const auto& [id, lease] : leases_) ids.push_back(id);
  std::ranges::sort(ids);
  return ids;
}

std::string State::Snapshot() const {
  std::string bytes;
  Encoder encoder(bytes);
  encoder.Put(Change(ClockSet{clock_ms_}));
  for (const auto& [name, dataset] : datasets_) {
    encoder.Put(Change(dataset.definition));
    encoder.Put(Change(Restored{name, dataset.pass.Image(), dataset.meta}));
    if (!dataset.choices.empty()) encoder.Put(Change(ChoicesSet{name, dataset.choices}));
  }

  for (const Trainer* trainer : roster_.ByArrival()) {
    encoder.Put(Change(TrainerUpdated{trainer->name, trainer->registration}));
  }
  for (const Trainer* member : roster_.members()) encoder.Put(Change(Seated{member->name}));
  for (const LeaseId id : LeaseIds()) {
    const Lease& lease = leases_.at(id);
    encoder.Put(Change(lease.grant));
    if (lease.consumed > 0 && !RIO_PLANTED_BUG(progress_not_in_snapshot))
      encoder.Put(Change(Progressed{id, lease.consumed}));
  }
  // These come last, to undo what the records above did to them in passing.
  encoder.Put(Change(JobUpdated{job_, roster_.version()}));
  encoder.Put(Change(ResultsSet{{results_.rows().begin(), results_.rows().end()}}));
  encoder.Put(Change(work_));
  if (best_model_) encoder.Put(Change(ModelReported{*best_model_, true}));
  if (latest_model_) encoder.Put(Change(ModelReported{*latest_model_, false}));
  return bytes;
}

void EraseDataset(const std::string& name, std::vector<Change>& history) {
  absl::flat_hash_set<LeaseId> leases;
  for (const Change& change : history) {
    if (const auto* grant = std::get_if<Leased>(&change); grant && grant->dataset == name)
      leases.insert(grant->lease);
  }
  const auto concerns = [&]<class Record>(const Record& record) {
    if constexpr (std::is_same_v<Record, DatasetAdded>) return record.name == name;
    if constexpr (requires { record.dataset; }) return record.dataset == name;
    if constexpr (requires { record.lease; }) return leases.contains(record.lease);
    return false;
  };
  std::erase_if(history, [&](const Change& change) { return std::visit(concerns, change); });
}

StatusOr<std::vector<Change>> DecodeChanges(std::string_view bytes) {
  std::vector<Change> changes;
  Decoder decoder(bytes);
  while (!decoder.at_end()) decoder.Get(changes.emplace_back());
  if (!decoder.ok()) return absl::DataLossError("it is malformed, or a newer release wrote it");
  return changes;
}

}  // namespace riomaster
