#include "riomaster/lane_loader.h"

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/hash_mix.h"
#include "base/text.h"
#include "loader/group/file_choice.h"
#include "loader/rank.h"
#include "loader/read/lane_count.h"
#include "loader/read/lane_reader.h"
#include "loader/schedule/position.h"
#include "order/checkpoint_text.h"

namespace riomaster {

namespace {

uint64_t FingerprintOf(LoaderState state) {
  state.base.dataset.content.reset();  // One rank's index may lack it.
  return Hash64(Encode(LoaderState{state.base, state.cuts}));
}

}  // namespace

struct LaneLoader::Parts {
  explicit Parts(std::unique_ptr<Rank> its_rank) : rank(std::move(its_rank)) {
    rank->ReportOn({{options.dataset, &position}});
  }

  // The state, which without a Load() is the start of pass 0.
  StatusOr<LoaderState> State() {
    if (rank->forked()) return rank->CheckUsable();
    if (!position.Get()) {
      RIO_RETURN_IF_ERROR(rank->CheckUsable());
      RIO_ASSIGN_OR_RETURN(Checkpoint start, source->Start(client.interrupted));
      RIO_ASSIGN_OR_RETURN(const bool grows, source->Grows(client.interrupted));
      if (start.dataset.records == 0 && !grows) {
        return absl::DataLossError(
            "the dataset's files hold no records. Check the glob, or give grow if they come later");
      }
      position.Rewind({std::move(start)});
    }
    return position.Get()->state;
  }

  // Whether the files of the state's pass may still change.
  StatusOr<bool> IsOpen(const LoaderState& state) const {
    return state.untouched() && !files_fixed ? source->Grows(client.interrupted) : false;
  }

  // Whether the pass has no step left, and later ones may have other files.
  StatusOr<bool> IsOverAndGrows(const LoaderState& state) const {
    const uint64_t records = state.base.dataset.records;
    const bool over = !state.untouched() && state.base.started.empty() &&
                      StepsFor(records - std::min(records, ConsumedBy(state.cuts))) == 0;
    return over ? source->Grows(client.interrupted) : false;
  }

  // A pass that is over ends just as well on the files that are there now.
  StatusOr<LoaderState> WithoutNeedOfOldFiles(LoaderState state) {
    if (base_records) return state;
    RIO_ASSIGN_OR_RETURN(const bool over, IsOverAndGrows(state));
    if (!over || !IsMisfit(RecordsLeft(state).status())) return state;
    RIO_ASSIGN_OR_RETURN(const FileSet now, source->ChooseFiles("", client.interrupted));
    position.Rewind({.base = {now.identity, state.base.order, state.base.pass},
                     .cuts = {{1, now.identity.records}},
                     .unlisted_damage = std::min(state.damaged(), now.identity.records),
                     .marks = now.marks});
    return State();
  }

  StatusOr<LoaderState> StateWithFixedFiles() {
    RIO_ASSIGN_OR_RETURN(LoaderState state, State());
    RIO_ASSIGN_OR_RETURN(const bool open, IsOpen(state));
    if (!open) return WithoutNeedOfOldFiles(std::move(state));
    RIO_ASSIGN_OR_RETURN(const FileSet files,
                         choice.Choose(*source, options.dataset, state.base.pass));
    position.SetFiles(files);
    files_fixed = true;
    base_records.reset();
    samples.reset();
    return State();
  }

  StatusOr<std::string> Claim() {
    RIO_RETURN_IF_ERROR(CutLanes().status());
    RIO_ASSIGN_OR_RETURN(std::string owner, rank->Claim(/*unless_shared=*/!loaded));
    source->SetOwner(owner);
    return owner;
  }

  void AfterHandshake() {
    choice.AfterHandshake();
    files_fixed = false;
  }

  Status Sample(const DatasetIdentity& dataset) {
    if (samples) return {};
    RIO_ASSIGN_OR_RETURN(samples, SampleSpans(*source, dataset, client.interrupted));
    return {};
  }

  StatusOr<uint64_t> RecordsLeft(const LoaderState& state) {
    if (!base_records) {
      RIO_ASSIGN_OR_RETURN(const LocateRecordsReply reply,
                           source->Locate(state.base, {}, /*read_only=*/true, client.interrupted));
      if (ConsumedBy(state.cuts) > reply.records)
        return DamagedCheckpoint("its position does not fit its dataset");
      base_records = reply.records;
    }
    return *base_records - ConsumedBy(state.cuts);
  }

  // Chooses the lanes for the rest of the pass, and finds its end.
  StatusOr<LoaderState> CutLanes() {
    StopReading();
    RIO_RETURN_IF_ERROR(rank->CheckUsable());
    RIO_RETURN_IF_ERROR(
        source->Grows(client.interrupted).status());  // It learns the master's flags.
    RIO_ASSIGN_OR_RETURN(LoaderState state, StateWithFixedFiles());
    RIO_ASSIGN_OR_RETURN(const uint64_t left, RecordsLeft(state));
    // Also since a rank that has nothing in a step asks for files, when the master may be away.
    RIO_RETURN_IF_ERROR(Sample(state.base.dataset));
    if (NeedsSizes(state, options)) {
      RIO_ASSIGN_OR_RETURN(state.sizes, MeasureChunks(*source, state.base.dataset, *samples,
                                                      options.ranks, client, rank->arena));
      position.SetSizes(state.sizes);
    }
    const auto [lanes, warning] = ChooseLanes(state, options, *samples);
    if (!warning.empty() && !std::exchange(warned_of_shuffle, true)) client.warn(warning);
    position.Cut(lanes);
    if (state.cuts.empty() || state.cuts.back().lanes != lanes) state.cuts.push_back({lanes});
    consumed = state.cuts.back().consumed;
    pass_records = state.base.dataset.records;
    dropped = options.drop_last ? left % rank->step() : 0;
    end = consumed + left - dropped;
    return state;
  }

  // Before `more` is counted. What a state has brought along is no reason to stop.
  Status CheckDamage(const std::vector<LaneDamage>& more) {
    const std::optional<std::string> news = position.TakeNews();
    if (more.empty() && !news) return {};
    uint64_t lost = position.KnownDamage();
    for (const LaneDamage& damage : more) lost += damage.skipped.run.size();
    return rank->CheckDamage(lost, pass_records, more.empty() ? *news : more[0].skipped.reason,
                             *source);
  }

  void StopReading() {
    reader.reset();
    end.reset();
    ++generation;
  }

  void Rewind(LoaderState state) {
    StopReading();
    base_records.reset();
    files_fixed = false;
    position.Rewind(std::move(state));
  }

  uint64_t StepsFor(uint64_t records) const {
    return (records + (options.drop_last ? 0 : rank->step() - 1)) / rank->step();
  }

  const std::unique_ptr<Rank> rank;
  const LaneLoaderOptions& options = rank->options;
  const ClientOptions& client = rank->client;
  const std::shared_ptr<Source> source = rank->NewSource(options);
  Position position;
  FileChoice choice{options, client.interrupted};
  std::optional<LaneReader> reader;

  std::optional<std::vector<recordio::Span>> samples;
  std::optional<uint64_t> base_records;
  // Positions of the last cut.
  uint64_t consumed = 0;
  std::optional<uint64_t> end;
  uint64_t dropped = 0;
  uint64_t pass_records = 0;
  uint64_t generation = 0;

  bool times_waits = false;
  bool loaded = false;
  bool files_fixed = false;
  bool warned_of_shuffle = false;
};

StatusOr<std::shared_ptr<LaneLoader>> LaneLoader::Create(LaneLoaderOptions options,
                                                         ClientOptions client) {
  const bool has_master = options.files.empty();
  const bool times_waits = client.meter == nullptr;
  RIO_ASSIGN_OR_RETURN(std::unique_ptr<Rank> rank,
                       Rank::Create(std::move(options), std::move(client), has_master));
  auto parts = std::make_unique<Parts>(std::move(rank));
  parts->times_waits = times_waits;
  return std::shared_ptr<LaneLoader>(new LaneLoader(std::move(parts)),
                                     [](const LaneLoader* loader) {
                                       if (!loader->parts_->rank->forked()) delete loader;
                                     });
}

LaneLoader::LaneLoader(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
LaneLoader::~LaneLoader() { Close(); }

StatusOr<std::string> LaneLoader::Save() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  return EncodeLoaderState(state);
}

StatusOr<std::string> LaneLoader::SaveAfter(uint64_t steps) const {
  if (parts_->rank->forked()) return parts_->rank->CheckUsable();
  const uint64_t step = parts_->rank->step();
  const auto state = parts_->position.After(std::min(steps, UINT64_MAX / step) * step);
  if (!state) return absl::FailedPreconditionError("the loader has not begun a pass");
  return EncodeLoaderState(*state);
}

Status LaneLoader::Load(std::string_view state) {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  RIO_ASSIGN_OR_RETURN(LoaderState decoded, DecodeLoaderState(state));
  parts_->source->Recall(decoded.marks);
  parts_->choice.Rewound(FingerprintOf(decoded));
  parts_->Rewind(std::move(decoded));
  parts_->samples.reset();
  parts_->loaded = true;
  return {};
}

Status LaneLoader::StartPass(uint64_t pass) {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  if (pass > kMaxJsonInteger) return absl::InvalidArgumentError("the pass must be below 2^53");
  if (pass == 0 && !parts_->position.Get()) return {};
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  const LoaderState start{.base = {state.base.dataset, state.base.order, pass},
                          .sizes = state.sizes,
                          .marks = state.marks};
  parts_->StopReading();
  if (start == state) return {};
  parts_->choice.Rewound();
  parts_->Rewind(start);
  return {};
}

Status LaneLoader::Skip(uint64_t steps) {
  Parts& p = *parts_;
  while (true) {
    RIO_ASSIGN_OR_RETURN(const LoaderState state, p.CutLanes());
    const uint64_t left = (*p.end - p.consumed + p.rank->step() - 1) / p.rank->step();
    p.consumed = steps < left ? p.consumed + steps * p.rank->step() : *p.end;
    p.position.Advance(p.consumed);
    if (steps <= left || p.StepsFor(state.base.dataset.records) == 0) return {};
    RIO_RETURN_IF_ERROR(EndPass());
    steps -= left;
    RIO_ASSIGN_OR_RETURN(const LoaderState next, p.StateWithFixedFiles());
    const uint64_t per_pass = p.StepsFor(next.base.dataset.records);
    const uint64_t whole_passes = per_pass == 0 ? 0 : (steps - 1) / per_pass;
    steps -= whole_passes * per_pass;
    RIO_RETURN_IF_ERROR(StartPass(pass() + whole_passes));
  }
}

uint64_t LaneLoader::pass() const {
  const auto now = parts_->rank->forked() ? std::nullopt : parts_->position.Get();
  return now ? now->state.base.pass : 0;
}

bool LaneLoader::at_end() const { return parts_->end == parts_->consumed; }

StatusOr<bool> LaneLoader::Grows() {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  return parts_->source->Grows(parts_->client.interrupted);
}

StatusOr<uint64_t> LaneLoader::StepsPerPass() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  RIO_ASSIGN_OR_RETURN(const bool open, parts_->IsOpen(state));
  if (!open) return parts_->StepsFor(state.base.dataset.records);
  RIO_ASSIGN_OR_RETURN(const FileSet now,
                       parts_->source->ChooseFiles("", parts_->client.interrupted));
  return parts_->StepsFor(now.identity.records);
}

StatusOr<uint64_t> LaneLoader::StepsLeft() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->StateWithFixedFiles());
  RIO_ASSIGN_OR_RETURN(const uint64_t records, parts_->RecordsLeft(state));
  return parts_->StepsFor(records);
}

uint64_t LaneLoader::damaged() const {
  const auto now = parts_->rank->forked() ? std::nullopt : parts_->position.Get();
  return now ? now->state.damaged() : 0;
}

LoaderStats LaneLoader::Stats() const { return parts_->client.meter->Stats(); }

StatusOr<uint64_t> LaneLoader::FilesFingerprint() {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  RIO_ASSIGN_OR_RETURN(const Checkpoint start, parts_->source->Start(parts_->client.interrupted));
  RIO_ASSIGN_OR_RETURN(const bool grows, Grows());
  return grows ? 0 : start.dataset.fingerprint;
}

StatusOr<uint64_t> LaneLoader::PositionFingerprint() {
  RIO_ASSIGN_OR_RETURN(LoaderState state, parts_->State());
  RIO_ASSIGN_OR_RETURN(const bool grows, Grows());
  RIO_ASSIGN_OR_RETURN(const bool over, parts_->IsOverAndGrows(state));
  if (over || (grows && state.untouched())) state.base.dataset = {};
  if (over) state.cuts = {{1, 1}};
  return FingerprintOf(state);
}

StatusOr<std::string> LaneLoader::Claim() {
  RIO_ASSIGN_OR_RETURN(std::string owner, parts_->Claim());
  parts_->AfterHandshake();
  return owner;
}

void LaneLoader::Follow(const std::string& owner) {
  parts_->source->SetOwner(owner);
  parts_->rank->Follow(owner);
  parts_->AfterHandshake();
}

Status LaneLoader::Begin() {
  Parts& p = *parts_;
  if (!p.rank->started() && p.options.rank == 0) RIO_RETURN_IF_ERROR(p.Claim().status());
  RIO_ASSIGN_OR_RETURN(const LoaderState state, p.CutLanes());
  if (!p.rank->started()) p.rank->Follow("");
  if (p.rank->reporter) p.rank->reporter->Resume();
  const Checkpoint& base = state.base;
  const Reading reading{
      .feeds = {{p.options.dataset, p.source,
                 std::make_shared<PassLaneMap>(base, *p.base_records, state.cuts), state.sizes}},
      .rule = {p.options.ranks, 0},
      .positions = {p.consumed, *p.end},
      .key = HashMix(base.order.seed, base.pass),
      .consumed_before =
          base.dataset.records - *p.base_records + ConsumedBy(state.cuts) - p.consumed};
  p.position.Mark(*p.end);
  p.reader.emplace(reading, p.client, p.options, p.rank->arena);
  return {};
}

StatusOr<std::optional<LaneBatch>> LaneLoader::Next() {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  if (!parts_->reader) return absl::FailedPreconditionError("the loader is not in a pass");
  if (parts_->times_waits) parts_->client.meter->SetWaiting(true);
  StatusOr<std::optional<LaneBatch>> batch = parts_->reader->Next();
  if (parts_->times_waits) parts_->client.meter->SetWaiting(false);
  if (batch.ok() && *batch) (*batch)->contents->generation = parts_->generation;
  return batch;
}

Status LaneLoader::Consume(const LaneBatch& batch) {
  Parts& p = *parts_;
  RIO_RETURN_IF_ERROR(p.rank->CheckUsable());
  if (!p.end || batch.contents->generation != p.generation ||
      batch.contents->end != std::min(*p.end, p.consumed + p.rank->step()) || at_end()) {
    return absl::FailedPreconditionError("this batch is not the next one to be consumed");
  }
  RIO_RETURN_IF_ERROR(p.CheckDamage(batch.contents->damage));
  for (const LaneDamage& damage : batch.contents->damage) {
    p.position.AddDamage(damage, /*own=*/true);
    p.rank->NoteDamage(damage);
  }
  p.position.Advance(p.consumed = batch.contents->end);
  return {};
}

void LaneLoader::Pause() {
  if (!parts_->rank->forked()) parts_->reader.reset();
}

Status LaneLoader::AddDamage(std::string_view damage) {
  if (parts_->rank->forked()) return parts_->rank->CheckUsable();
  RIO_ASSIGN_OR_RETURN(const std::vector<LaneDamage> runs, Decode<std::vector<LaneDamage>>(damage));
  for (const LaneDamage& run : runs) parts_->position.AddDamage(run, /*own=*/false);
  return {};
}

Status LaneLoader::EndPass() {
  Parts& p = *parts_;
  RIO_RETURN_IF_ERROR(p.rank->CheckUsable());
  if (!at_end()) return absl::FailedPreconditionError("the pass has steps left");
  RIO_RETURN_IF_ERROR(p.CheckDamage({}));
  const Position::Snapshot end = p.position.Get().value();
  if (p.rank->reporter) RIO_RETURN_IF_ERROR(p.rank->reporter->EndPass(end, p.dropped > 0));
  if (const uint64_t lost = end.state.damaged(); lost > 0 && !p.rank->session) {
    p.client.warn(
        fmt::format("{} damaged records were skipped in pass {}", lost, end.state.base.pass));
  }
  p.StopReading();
  p.choice.Leave(/*finished=*/true);
  p.position.StartNextPass();
  p.files_fixed = false;
  p.base_records = end.state.base.dataset.records;
  return {};
}

StatusOr<std::vector<LaneLoader::SomeFile>> LaneLoader::SomeFiles() {
  RIO_RETURN_IF_ERROR(parts_->rank->CheckUsable());
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  RIO_RETURN_IF_ERROR(parts_->Sample(state.base.dataset));
  std::vector<SomeFile> files;
  AddSomeFiles(parts_->options.dataset, *parts_->samples, parts_->client.path_map, files);
  return files;
}

LaneLoader::SharedMemory LaneLoader::memory() const { return parts_->rank->memory(); }

void LaneLoader::Close() {
  if (parts_->rank->forked()) return;
  parts_->StopReading();
  parts_->choice.Leave(/*finished=*/false);
  parts_->source->Close();
  parts_->rank->Close();
}

}  // namespace riomaster
