#include "loader/mix_loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/checksum.h"
#include "base/codec.h"
#include "base/hash_mix.h"
#include "base/text.h"
#include "loader/read/lane_count.h"

namespace riomaster {
namespace {

// Each pass of a small source is planned anew, so its lanes should not be shorter than this.
constexpr uint64_t kLeastRecordsOfALane = 8;

std::string NameOf(const MixPart& part) { return "source " + Printable(part.name); }

Status NoRecords() { return absl::InvalidArgumentError("it is empty: it has no records"); }
Status TooFar() { return absl::InvalidArgumentError("a mix cannot go past 2^53 records"); }

// Of what all ranks must have alike, whatever each has seen of damage and of new files.
uint64_t FingerprintOf(MixState state) {
  state.damaged = 0;
  for (SourceState& source : state.sources) {
    source.eras.resize(source.drawn() == 0 ? 0 : 1);
    for (Era& era : source.eras) era.files.content.reset();  // One rank's index may lack it.
    source.sizes = {};
    source.marks = {};
  }
  return Hash64(Encode(state));
}

// Whether `next` would only start again what `turns` end with.
bool GoesOn(const std::vector<Turn>& turns, const Turn& next, uint64_t begin) {
  return !turns.empty() &&
         turns.back() == Turn{begin, next.mix_lanes, next.arc, next.lanes, next.begin - begin};
}

}  // namespace

StatusOr<std::shared_ptr<MixLoader>> MixLoader::Create(std::vector<MixPart> parts,
                                                       LaneLoaderOptions options,
                                                       ClientOptions client) {
  RIO_ASSIGN_OR_RETURN(parts, Apportion(std::move(parts)));
  if (options.lanes > kMaxMixLanes)
    return absl::InvalidArgumentError("a mix takes at most 2^20 lanes");
  RIO_ASSIGN_OR_RETURN(std::unique_ptr<Rank> rank,
                       Rank::Create(std::move(options), std::move(client), parts[0].files.empty()));
  return std::shared_ptr<MixLoader>(new MixLoader(parts, std::move(rank)),
                                    [](const MixLoader* loader) {
                                      if (!loader->rank_->forked()) delete loader;
                                    });
}

MixLoader::MixLoader(const std::vector<MixPart>& parts, std::unique_ptr<Rank> rank)
    : rank_(std::move(rank)), position_(parts), choice_(rank_->options, rank_->client.interrupted) {
  const auto drawn = static_cast<double>(
      std::ranges::count_if(parts, [](const MixPart& part) { return part.weight > 0; }));
  std::vector<Reporter::Subject> subjects;
  for (const MixPart& part : parts) {
    LaneLoaderOptions options = rank_->options;
    options.dataset = part.name;
    options.files = part.files;
    options.format = part.format;
    inputs_.push_back({part, rank_->NewSource(options), (part.weight + 1 / drawn) / 2});
    subjects.push_back({part.name, &position_.ReportedOf(part.name)});
  }
  rank_->ReportOn(std::move(subjects));
}

// Adds a new source to the state, or checks that the files are those that it has read.
Status MixLoader::Admit(Input& input, MixState& state) {
  const Interrupted& interrupted = rank_->client.interrupted;
  const std::string& name = input.part.name;
  SourceState* known = state.Find(name);
  if (known != nullptr) input.source->Recall(known->marks);
  RIO_ASSIGN_OR_RETURN(const Checkpoint start, input.source->Start(interrupted));
  RIO_ASSIGN_OR_RETURN(input.grows, input.source->Grows(interrupted));
  if (start.dataset.records == 0) return NoRecords();
  const SourceState fresh{name, start.order, {{0, start.dataset}}};
  if (known == nullptr) {
    for (const SourceState& old : state.sources) {
      if (old.drawn() == 0 || old.eras.back().files != start.dataset) continue;
      rank_->client.warn(
          fmt::format("{} is new and starts at its first pass, though {} has read the same files",
                      NameOf(input.part), Printable(old.name)));
    }
    state.sources.insert(std::ranges::lower_bound(state.sources, name, {}, &SourceState::name),
                         fresh);
    return {};
  }
  // The reader finds out whether it needs files that are gone.
  if (input.grows && !known->dropped) return {};
  const uint64_t pass = known->PositionOf(known->drawn()).pass;
  Status fits =
      input.source->Locate(known->StartOf(pass), {}, /*read_only=*/true, interrupted).status();
  if (!known->dropped || !IsMisfit(fits) ||
      known->eras.back().files.fingerprint == start.dataset.fingerprint)
    return fits;
  rank_->client.warn(NameOf(input.part) +
                     " has other files than when it was dropped, so it starts at its first pass");
  *known = fresh;
  return {};
}

StatusOr<MixState> MixLoader::State() {
  if (rank_->forked()) return rank_->CheckUsable();
  if (!settled_) {
    RIO_RETURN_IF_ERROR(rank_->CheckUsable());
    MixState state = given_.value_or(MixState());
    for (Input& input : inputs_)
      RIO_RETURN_IF_ERROR(WithContext(NameOf(input.part), Admit(input, state)));
    for (SourceState& source : state.sources) source.dropped = true;
    for (const Input& input : inputs_) state.Find(input.part.name)->dropped = false;
    position_.Set(std::move(state), /*rewound=*/true);
    settled_ = true;
  }
  return position_.Get().value();
}

StatusOr<Turn> MixLoader::ChooseTurn(Input& input, SourceState& source, uint64_t begin) {
  const ClientOptions& client = rank_->client;
  LaneLoaderOptions options = rank_->options;
  if (input.grows && input.open_pass == 0 && source.drawn() == 0)
    RIO_RETURN_IF_ERROR(ChooseFiles(input, source, 0).status());
  LoaderState alone{.base = {source.eras.back().files, source.order}, .sizes = source.sizes};
  if (!source.turns.empty()) alone.cuts = {{source.turns.back().lanes}};
  if (input.samples.empty()) {
    RIO_ASSIGN_OR_RETURN(input.samples,
                         SampleSpans(*input.source, alone.base.dataset, client.interrupted));
  }
  if (NeedsSizes(alone, options)) {
    RIO_ASSIGN_OR_RETURN(
        alone.sizes, MeasureChunks(*input.source, alone.base.dataset, input.samples, options.ranks,
                                   client, rank_->arena));
    source.sizes = alone.sizes;
  }
  if (options.lanes > 0) return Turn{begin, options.lanes, input.part.arc, options.lanes};

  options.batch_size =
      static_cast<uint64_t>(std::ceil(static_cast<double>(options.batch_size) * input.part.weight));
  const auto [lanes, warning] = ChooseLanes(alone, options, input.samples, input.share);
  if (!warning.empty() && !std::exchange(input.warned_of_shuffle, true))
    client.warn(NameOf(input.part) + ": " + warning);
  if (input.grows) return Turn{begin, options.ranks, input.part.arc, lanes};
  const uint64_t most = alone.base.dataset.records / options.ranks / kLeastRecordsOfALane;
  return Turn{begin, options.ranks, input.part.arc,
              std::min(lanes, std::max<uint64_t>(1, most) * options.ranks)};
}

// Goes on in the state's turn if nothing has changed, and otherwise starts one for all sources.
StatusOr<MixState> MixLoader::EnterTurn() {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  StopReading();
  RIO_ASSIGN_OR_RETURN(MixState state, State());
  std::vector<std::pair<SourceState*, Turn>> turns;
  for (Input& input : inputs_) {
    if (input.part.weight == 0) continue;
    SourceState* source = state.Find(input.part.name);
    const StatusOr<Turn> turn = ChooseTurn(input, *source, state.positions);
    RIO_RETURN_IF_ERROR(WithContext(NameOf(input.part), turn.status()));
    turns.emplace_back(source, *turn);
  }
  const std::vector<Turn>& of_first = turns[0].first->turns;
  uint64_t begin = of_first.empty() ? 0 : of_first.back().begin;
  if (!std::ranges::all_of(
          turns, [&](const auto& next) { return GoesOn(next.first->turns, next.second, begin); })) {
    begin = state.positions;
    for (const auto& [source, turn] : turns) {
      RIO_RETURN_IF_ERROR(
          WithContext("source " + Printable(source->name), TurnLaneMap::StartTurn(*source, turn)));
    }
  }
  turn_begin_ = begin;
  consumed_ = read_ = state.positions - begin;
  for (Input& input : inputs_) input.open_after = 0;
  position_.Set(state, /*rewound=*/false);
  return state;
}

// For `pass` and those after it. Returns whether they are other files than planned.
StatusOr<bool> MixLoader::ChooseFiles(Input& input, SourceState& source, uint64_t pass) {
  RIO_ASSIGN_OR_RETURN(const FileSet files, choice_.Choose(*input.source, source.name, pass));
  if (files.identity.records == 0) return NoRecords();
  input.open_pass = pass + 1;
  return source.SetFiles(pass, files);
}

// Chooses the files of all passes that begin before the turn's position `end`. They are the same on
// all ranks, since each counts the draws of the others too.
Status MixLoader::ChooseFilesUpTo(uint64_t end) {
  for (Input& input : inputs_) {
    if (!input.grows || input.part.weight == 0 || end <= input.open_after) continue;
    SourceState source = *position_.Get()->Find(input.part.name);
    std::optional<TurnLaneMap> lane_map(source);
    input.open_pass = std::max(input.open_pass, lane_map->FirstUntouchedPass(read_));
    if (lane_map->FirstUntouchedPass(end) > input.open_pass) {
      const StatusOr<bool> other = ChooseFiles(input, source, input.open_pass);
      RIO_RETURN_IF_ERROR(WithContext(NameOf(input.part), other.status()));
      position_.SetFiles(source);
      if (*other && reader_) ReadFrom(read_);
      lane_map.emplace(source);
      input.open_pass = std::max(input.open_pass, lane_map->FirstUntouchedPass(end));
    }
    input.open_after = lane_map->PositionsBefore(input.open_pass, end);
  }
  return {};
}

// The limit holds for each pass of each source, as the master's flag does.
Status MixLoader::CheckDamage(const std::vector<LaneDamage>& more) {
  if (more.empty() || !rank_->options.max_skipped) return {};
  MixState state = position_.Get().value();
  std::map<std::pair<std::string, uint64_t>, uint64_t> added;
  for (const LaneDamage& damage : more) {
    const auto input =
        std::ranges::find(inputs_, damage.source, [](const Input& each) { return each.part.name; });
    const uint64_t lost =
        position_.DamageIn(damage.source, damage.pass) + ++added[{damage.source, damage.pass}];
    const uint64_t records = state.Find(damage.source)->StartOf(damage.pass).dataset.records;
    RIO_RETURN_IF_ERROR(
        WithContext(NameOf(input->part),
                    rank_->CheckDamage(lost, records, damage.skipped.reason, *input->source)));
  }
  return {};
}

void MixLoader::ReopenPasses() {
  for (Input& input : inputs_) input.open_pass = 0;
}

void MixLoader::StopReading() {
  reader_.reset();
  ++generation_;
}

StatusOr<std::string> MixLoader::Save() {
  RIO_ASSIGN_OR_RETURN(const MixState state, State());
  return EncodeMixState(state);
}

StatusOr<std::string> MixLoader::SaveAfter(uint64_t steps) const {
  if (rank_->forked()) return rank_->CheckUsable();
  const auto state = position_.After(std::min(steps, UINT64_MAX / rank_->step()) * rank_->step());
  if (!state) return absl::FailedPreconditionError("the loader has not begun a loop");
  return EncodeMixState(*state);
}

Status MixLoader::Load(std::string_view text) {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  RIO_ASSIGN_OR_RETURN(given_, DecodeMixState(text));
  StopReading();
  for (Input& input : inputs_) input.samples.clear();
  choice_.Rewound(FingerprintOf(*given_));
  ReopenPasses();
  loaded_ = true;
  settled_ = false;
  return {};
}

Status MixLoader::Rewind() {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  StopReading();
  choice_.Rewound();
  ReopenPasses();
  if (!settled_ && !given_) return {};
  RIO_ASSIGN_OR_RETURN(const MixState state, State());
  MixState start;
  for (const SourceState& source : state.sources) {
    start.sources.push_back({.name = source.name,
                             .order = source.order,
                             .eras = {{0, source.eras.back().files}},
                             .sizes = source.sizes,
                             .dropped = source.dropped,
                             .marks = source.marks});
  }
  position_.Set(std::move(start), /*rewound=*/true);
  return {};
}

Status MixLoader::Skip(uint64_t steps) {
  choice_.Rewound();  // Ranks that have read further ahead have chosen more.
  ReopenPasses();
  RIO_ASSIGN_OR_RETURN(const MixState state, EnterTurn());
  if (steps > (kMaxMixPositions - state.positions) / rank_->step()) return TooFar();
  RIO_RETURN_IF_ERROR(ChooseFilesUpTo(consumed_ + steps * rank_->step()));
  position_.Advance(steps * rank_->step());
  return {};
}

StatusOr<std::map<std::string, MixLoader::Progress>> MixLoader::ProgressOfSources() {
  RIO_ASSIGN_OR_RETURN(const MixState state, State());
  std::map<std::string, Progress> progress;
  for (const SourceState& source : state.sources) {
    const uint64_t drawn = source.drawn();
    if (!source.dropped) progress[source.name] = {source.PositionOf(drawn).pass, drawn};
  }
  return progress;
}

uint64_t MixLoader::damaged() {
  if (rank_->forked()) return 0;
  return (settled_ ? position_.Get() : given_).value_or(MixState()).damaged;
}

StatusOr<uint64_t> MixLoader::FilesFingerprint() {
  RIO_RETURN_IF_ERROR(State().status());
  uint64_t fingerprint = 0;
  for (const Input& input : inputs_) {
    RIO_ASSIGN_OR_RETURN(const Checkpoint start, input.source->Start(rank_->client.interrupted));
    fingerprint = HashMix(fingerprint, input.grows ? 0 : start.dataset.fingerprint);
  }
  return fingerprint;
}

StatusOr<uint64_t> MixLoader::PositionFingerprint() {
  RIO_ASSIGN_OR_RETURN(MixState state, State());
  return FingerprintOf(std::move(state));
}

StatusOr<std::string> MixLoader::ClaimSources() {
  RIO_RETURN_IF_ERROR(EnterTurn().status());
  RIO_ASSIGN_OR_RETURN(std::string owner, rank_->Claim(/*unless_shared=*/!loaded_));
  for (const Input& input : inputs_) input.source->SetOwner(owner);
  return owner;
}

StatusOr<std::string> MixLoader::Claim() {
  RIO_ASSIGN_OR_RETURN(std::string owner, ClaimSources());
  choice_.AfterHandshake();
  ReopenPasses();
  return owner;
}

void MixLoader::Follow(const std::string& owner) {
  for (const Input& input : inputs_) input.source->SetOwner(owner);
  rank_->Follow(owner);
  choice_.AfterHandshake();
}

Status MixLoader::Begin() {
  if (!rank_->started() && rank_->options.rank == 0) RIO_RETURN_IF_ERROR(ClaimSources().status());
  RIO_RETURN_IF_ERROR(EnterTurn().status());
  if (!rank_->started()) rank_->Follow("");
  position_.Mark(turn_begin_);
  ReadFrom(consumed_);
  return {};
}

void MixLoader::ReadFrom(uint64_t begin) {
  MixState state = position_.Get().value();
  std::vector<Feed> feeds;
  const SourceState* source = nullptr;
  for (const Input& input : inputs_) {
    if (input.part.weight == 0) continue;
    source = state.Find(input.part.name);
    feeds.push_back({source->name, input.source, std::make_shared<TurnLaneMap>(*source),
                     source->sizes, input.part.arc, input.share, Hash64(source->name)});
  }
  const Reading reading{.feeds = feeds,
                        .rule = source->turns.back().rule(),
                        .positions = {begin, kMaxMixPositions - turn_begin_},
                        .key = HashMix(source->order.seed),
                        .consumed_before = turn_begin_,
                        .mixed = true};
  reader_.emplace(reading, rank_->client, rank_->options, rank_->arena);
}

StatusOr<std::optional<LaneBatch>> MixLoader::Next() {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  if (!reader_) return absl::FailedPreconditionError("the loader is not in a loop");
  RIO_RETURN_IF_ERROR(ChooseFilesUpTo(read_ + rank_->step()));
  RIO_ASSIGN_OR_RETURN(std::optional<LaneBatch> batch, reader_->Next());
  if (!batch) return TooFar();
  batch->contents->generation = generation_;
  read_ = batch->contents->end;
  return batch;
}

Status MixLoader::Consume(const LaneBatch& batch) {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  if (batch.contents->generation != generation_ || batch.contents->end != consumed_ + rank_->step())
    return absl::FailedPreconditionError("this batch is not the next one to be consumed");
  RIO_RETURN_IF_ERROR(CheckDamage(batch.contents->damage));
  for (const LaneDamage& damage : batch.contents->damage) {
    position_.AddDamage(damage, /*own=*/true);
    rank_->NoteDamage(damage);
  }
  consumed_ = batch.contents->end;
  position_.Advance(rank_->step());
  return {};
}

void MixLoader::Pause() {
  if (!rank_->forked()) reader_.reset();
}

Status MixLoader::AddDamage(std::string_view damage) {
  if (rank_->forked()) return rank_->CheckUsable();
  RIO_ASSIGN_OR_RETURN(const std::vector<LaneDamage> lost, Decode<std::vector<LaneDamage>>(damage));
  for (const LaneDamage& record : lost) position_.AddDamage(record, /*own=*/false);
  return {};
}

StatusOr<std::vector<LaneLoader::SomeFile>> MixLoader::SomeFiles() {
  RIO_RETURN_IF_ERROR(rank_->CheckUsable());
  std::vector<LaneLoader::SomeFile> files;
  for (const Input& input : inputs_)
    AddSomeFiles(input.part.name, input.samples, rank_->client.path_map, files);
  return files;
}

void MixLoader::Close() {
  if (rank_->forked()) return;
  StopReading();
  choice_.Leave(/*finished=*/false);
  for (const Input& input : inputs_) input.source->Close();
  rank_->Close();
}

}  // namespace riomaster
