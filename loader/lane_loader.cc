#include "riomaster/lane_loader.h"

#include <fmt/format.h>

#include <set>

#include "base/checksum.h"
#include "base/mix.h"
#include "base/text.h"
#include "dataset/checkpoint_text.h"
#include "io/environment.h"
#include "loader/lane_count.h"
#include "loader/lane_reader.h"
#include "loader/reporter.h"
#include "recordio/recognise.h"

namespace riomaster {
namespace {

constexpr uint64_t kMaxRanks = 1 << 20;
constexpr uint64_t kMaxBatchSize = 1 << 30;
constexpr uint64_t kMaxLanesOfARank = 1 << 16;

Status CheckOptions(const LaneLoaderOptions& options) {
  if (options.rank >= options.ranks || options.ranks > kMaxRanks)
    return absl::InvalidArgumentError("rank must be below ranks, and ranks at most 2^20");
  if (options.batch_size < 1 || options.batch_size > kMaxBatchSize)
    return absl::InvalidArgumentError("batch_size must be from 1 to 2^30");
  if (options.seed > kMaxJsonInteger) return absl::InvalidArgumentError("seed must be below 2^53");
  if (options.lanes % options.ranks != 0 ||
      options.lanes > std::min(kMaxLanes, kMaxLanesOfARank * options.ranks)) {
    return absl::InvalidArgumentError(fmt::format(
        "lanes must be a multiple of the {} ranks, with at most {} for each, and not {}",
        options.ranks, kMaxLanesOfARank, options.lanes));
  }
  return recordio::CheckFormatOption(options.format);
}

uint64_t HashOf(const std::string& bytes) { return uint64_t{Crc32(bytes)} << 32 | Crc32c(bytes); }

}  // namespace

struct LaneLoader::Parts {
  bool forked() const { return process != ::getpid(); }

  Status CheckUsable() const {
    if (forked())
      return absl::FailedPreconditionError(
          "this loader was made before a fork, and its threads stayed with the parent: make a new "
          "one in this process");
    if (closed) return absl::FailedPreconditionError("the loader is closed");
    return reporter ? reporter->failure() : Status();
  }

  // The state, which without a Load() is the start of pass 0.
  StatusOr<LoaderState> State() {
    if (forked()) return CheckUsable();
    if (!position.Get()) {
      RIO_RETURN_IF_ERROR(CheckUsable());
      RIO_ASSIGN_OR_RETURN(Checkpoint start, source->Start(client.interrupted));
      position.Rewind({std::move(start)});
    }
    return position.Get()->state;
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
    RIO_RETURN_IF_ERROR(CheckUsable());
    RIO_ASSIGN_OR_RETURN(LoaderState state, State());
    RIO_ASSIGN_OR_RETURN(const uint64_t left, RecordsLeft(state));
    // Also since a rank that has nothing in a step asks for files, when the master may be away.
    RIO_RETURN_IF_ERROR(Sample(state.base.dataset));
    if (NeedsSizes(state, options)) {
      RIO_ASSIGN_OR_RETURN(state.sizes, MeasureChunks(*source, state.base.dataset, *samples,
                                                      options.ranks, client, arena));
      position.SetSizes(state.sizes);
    }
    const auto [lanes, warning] = ChooseLanes(state, options, *samples);
    if (!warning.empty() && !std::exchange(warned_of_shuffle, true)) client.warn(warning);
    position.Cut(lanes);
    if (state.cuts.empty() || state.cuts.back().lanes != lanes) state.cuts.push_back({lanes});
    consumed = state.cuts.back().consumed;
    dropped = options.drop_last ? left % step() : 0;
    end = consumed + left - dropped;
    return state;
  }

  void StopReading() {
    reader.reset();
    end.reset();
    ++generation;
  }

  void Rewind(LoaderState state) {
    StopReading();
    base_records.reset();
    position.Rewind(std::move(state));
  }

  uint64_t step() const { return options.ranks * options.batch_size; }
  uint64_t StepsFor(uint64_t records) const {
    return (records + (options.drop_last ? 0 : step() - 1)) / step();
  }

  const LaneLoaderOptions options;
  const ClientOptions client;
  const std::shared_ptr<Session> session;  // Null with files.
  const std::shared_ptr<Source> source;
  const std::shared_ptr<Arena> arena;
  const pid_t process = ::getpid();
  Position position;
  std::optional<Reporter> reporter;
  std::optional<LaneReader> reader;

  std::optional<std::vector<recordio::Span>> samples;
  std::optional<uint64_t> base_records;
  // Positions of the last cut.
  uint64_t consumed = 0;
  std::optional<uint64_t> end;
  uint64_t dropped = 0;
  uint64_t generation = 0;

  bool loaded = false;
  bool started = false;
  bool closed = false;
  bool warned_of_shuffle = false;
  std::set<std::string> damaged_files;
};

StatusOr<std::shared_ptr<LaneLoader>> LaneLoader::Create(LaneLoaderOptions options,
                                                         ClientOptions client) {
  RIO_RETURN_IF_ERROR(CheckOptions(options));
  NoteEnvironment();
  if (!client.warn) client.warn = WarnOnStderr;
  std::shared_ptr<Session> session;
  if (options.files.empty()) {
    RIO_ASSIGN_OR_RETURN(session, Session::Create(client));
  } else {
    client.path_map = {};
  }
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<Arena> arena, Arena::Create(kBudgetBytes));
  std::shared_ptr<Source> source =
      session ? MasterSource(session, options) : FileSource(options, client);
  std::unique_ptr<Parts> parts(new Parts{std::move(options), std::move(client), session,
                                         std::move(source), std::move(arena)});
  if (session && !parts->options.read_only)
    parts->reporter.emplace(session, parts->options, parts->position);
  return std::shared_ptr<LaneLoader>(new LaneLoader(std::move(parts)),
                                     [](const LaneLoader* loader) {
                                       if (!loader->parts_->forked()) delete loader;
                                     });
}

LaneLoader::LaneLoader(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
LaneLoader::~LaneLoader() { Close(); }

StatusOr<std::string> LaneLoader::Save() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  return EncodeLoaderState(state);
}

Status LaneLoader::Load(std::string_view state) {
  RIO_RETURN_IF_ERROR(parts_->CheckUsable());
  RIO_ASSIGN_OR_RETURN(LoaderState decoded, DecodeLoaderState(state));
  parts_->Rewind(std::move(decoded));
  parts_->samples.reset();
  parts_->loaded = true;
  return {};
}

Status LaneLoader::StartPass(uint64_t pass) {
  RIO_RETURN_IF_ERROR(parts_->CheckUsable());
  if (pass > kMaxJsonInteger) return absl::InvalidArgumentError("the pass must be below 2^53");
  if (pass == 0 && !parts_->position.Get()) return {};
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  const LoaderState start{.base = {state.base.dataset, state.base.order, pass},
                          .sizes = state.sizes};
  start == state ? parts_->StopReading() : parts_->Rewind(start);
  return {};
}

Status LaneLoader::Skip(uint64_t steps) {
  Parts& p = *parts_;
  while (true) {
    RIO_RETURN_IF_ERROR(p.CutLanes().status());
    const uint64_t left = (*p.end - p.consumed + p.step() - 1) / p.step();
    p.consumed = steps < left ? p.consumed + steps * p.step() : *p.end;
    p.position.Advance(p.consumed);
    RIO_ASSIGN_OR_RETURN(const uint64_t per_pass, StepsPerPass());
    if (steps <= left || per_pass == 0) return {};
    RIO_RETURN_IF_ERROR(EndPass());
    const uint64_t whole_passes = (steps - left - 1) / per_pass;
    steps -= left + whole_passes * per_pass;
    RIO_RETURN_IF_ERROR(StartPass(pass() + whole_passes));
  }
}

uint64_t LaneLoader::pass() const {
  const auto now = parts_->forked() ? std::nullopt : parts_->position.Get();
  return now ? now->state.base.pass : 0;
}

bool LaneLoader::at_end() const { return parts_->end == parts_->consumed; }

StatusOr<uint64_t> LaneLoader::StepsPerPass() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  return parts_->StepsFor(state.base.dataset.records);
}

StatusOr<uint64_t> LaneLoader::StepsLeft() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  RIO_ASSIGN_OR_RETURN(const uint64_t records, parts_->RecordsLeft(state));
  return parts_->StepsFor(records);
}

uint64_t LaneLoader::damaged() const {
  const auto now = parts_->forked() ? std::nullopt : parts_->position.Get();
  return now ? now->state.damaged() : 0;
}

StatusOr<uint64_t> LaneLoader::FilesFingerprint() {
  RIO_RETURN_IF_ERROR(parts_->CheckUsable());
  RIO_ASSIGN_OR_RETURN(const Checkpoint start, parts_->source->Start(parts_->client.interrupted));
  return start.dataset.fingerprint;
}

StatusOr<uint64_t> LaneLoader::PositionFingerprint() {
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  return HashOf(Encode(LoaderState{state.base, state.cuts}));
}

StatusOr<std::string> LaneLoader::Claim() {
  Parts& p = *parts_;
  RIO_RETURN_IF_ERROR(p.CutLanes().status());
  if (p.reporter) {
    RIO_RETURN_IF_ERROR(p.reporter->Claim(/*unless_shared=*/!p.loaded));
    p.source->SetOwner(p.session->trainer());
  }
  p.started = true;
  return p.reporter ? p.session->trainer() : "";
}

void LaneLoader::Follow(const std::string& owner) {
  parts_->source->SetOwner(owner);
  if (parts_->reporter) parts_->reporter->Follow(owner);
  parts_->started = true;
}

Status LaneLoader::Begin() {
  Parts& p = *parts_;
  if (!p.started && p.options.rank == 0) RIO_RETURN_IF_ERROR(Claim().status());
  RIO_ASSIGN_OR_RETURN(const LoaderState state, p.CutLanes());
  if (!p.started) Follow("");
  if (p.reporter) p.reporter->Resume();
  const Checkpoint& base = state.base;
  const Reading reading{
      .feeds = {{p.options.dataset, p.source,
                 std::make_shared<PassCourse>(base, *p.base_records, state.cuts), state.sizes}},
      .rule = {p.options.ranks, 0},
      .positions = {p.consumed, *p.end},
      .key = Mix(base.order.seed, base.pass),
      .consumed_before =
          base.dataset.records - *p.base_records + ConsumedBy(state.cuts) - p.consumed};
  p.reader.emplace(reading, p.client, p.options, p.arena);
  return {};
}

StatusOr<std::optional<LaneBatch>> LaneLoader::Next() {
  RIO_RETURN_IF_ERROR(parts_->CheckUsable());
  if (!parts_->reader) return absl::FailedPreconditionError("the loader is not in a pass");
  StatusOr<std::optional<LaneBatch>> batch = parts_->reader->Next();
  if (batch.ok() && *batch) (*batch)->contents->generation = parts_->generation;
  return batch;
}

Status LaneLoader::Consume(const LaneBatch& batch) {
  Parts& p = *parts_;
  RIO_RETURN_IF_ERROR(p.CheckUsable());
  if (!p.end || batch.contents->generation != p.generation ||
      batch.contents->end != std::min(*p.end, p.consumed + p.step()) || at_end()) {
    return absl::FailedPreconditionError("this batch is not the next one to be consumed");
  }
  for (const LaneDamage& damage : batch.contents->damage) {
    p.position.AddDamage(damage, /*own=*/true);
    if (p.damaged_files.insert(damage.path).second) {
      p.client.warn(
          fmt::format("skipping damaged records: {}. Further damage in this file is only counted",
                      damage.skipped.reason));
    }
  }
  p.position.Advance(p.consumed = batch.contents->end);
  return {};
}

void LaneLoader::Pause() {
  if (!parts_->forked()) parts_->reader.reset();
}

Status LaneLoader::AddDamage(std::string_view damage) {
  if (parts_->forked()) return parts_->CheckUsable();
  RIO_ASSIGN_OR_RETURN(const std::vector<LaneDamage> runs, Decode<std::vector<LaneDamage>>(damage));
  for (const LaneDamage& run : runs) {
    if (parts_->end) parts_->position.AddDamage(run, /*own=*/false);
  }
  return {};
}

Status LaneLoader::EndPass() {
  Parts& p = *parts_;
  RIO_RETURN_IF_ERROR(p.CheckUsable());
  if (!at_end()) return absl::FailedPreconditionError("the pass has steps left");
  const Position::Snapshot end = p.position.Get().value();
  if (p.reporter) RIO_RETURN_IF_ERROR(p.reporter->EndPass(end, p.dropped > 0));
  if (const uint64_t lost = end.state.damaged(); lost > 0 && !p.session) {
    p.client.warn(
        fmt::format("{} damaged records were skipped in pass {}", lost, end.state.base.pass));
  }
  p.StopReading();
  p.position.StartNextPass();
  p.base_records = end.state.base.dataset.records;
  return {};
}

StatusOr<std::vector<LaneLoader::SomeFile>> LaneLoader::SomeFiles() {
  RIO_RETURN_IF_ERROR(parts_->CheckUsable());
  RIO_ASSIGN_OR_RETURN(const LoaderState state, parts_->State());
  RIO_RETURN_IF_ERROR(parts_->Sample(state.base.dataset));
  std::vector<SomeFile> files;
  for (const recordio::Span& span : *parts_->samples) {
    if (!files.empty() && files.back().name == span.path) continue;
    files.push_back({span.path, parts_->client.path_map.Apply(span.path),
                     recordio::FormatOption(span.format, span.variant.value_or(""))});
  }
  return files;
}

LaneLoader::SharedMemory LaneLoader::memory() const {
  return {parts_->arena->fd(), parts_->arena->base(), parts_->arena->capacity()};
}

void LaneLoader::Close() {
  if (parts_->forked() || std::exchange(parts_->closed, true)) return;
  parts_->StopReading();
  parts_->arena->Release();
  parts_->reporter.reset();
  if (parts_->session) parts_->session->Close().IgnoreError();
}

}  // namespace riomaster
