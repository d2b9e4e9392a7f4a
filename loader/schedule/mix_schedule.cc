#include "loader/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/checksum.h"
#include "base/codec.h"
#include "base/hash_mix.h"
#include "base/planted_bug.h"
#include "base/text.h"
#include "order/turn_lane_map.h"

namespace riomaster {
namespace {

constexpr size_t kPassesCounted = 64;

Status NoRecords() { return absl::InvalidArgumentError("it is empty: it has no records"); }

// Whether `next` would only start again what `turns` end with.
bool GoesOn(const std::vector<Turn>& turns, const Turn& next, uint64_t begin) {
  return !turns.empty() &&
         turns.back() == Turn{begin, next.mix_lanes, next.arc, next.lanes, next.begin - begin};
}

// Positions count from the start of the turn.
class MixSchedule final : public Schedule {
 public:
  MixSchedule(const Shape& shape, const std::vector<WeightedSource>& sources) : shape_(shape) {
    for (const WeightedSource& source : sources) members_.push_back({source});
  }
  std::unique_ptr<Schedule> Clone() const override { return std::make_unique<MixSchedule>(*this); }

  // The state may have other sources and weights.
  Status Load(std::string_view text) override {
    RIO_ASSIGN_OR_RETURN(state_, DecodeMixState(text));
    for (SourceState& source : state_.sources)
      source.dropped |= !std::ranges::binary_search(members_, source.name, {}, &Member::name);
    for (Member& member : members_) member = {WeightedSource(member)};
    return {};
  }

  std::string Save() const override { return EncodeMixState(state_); }

  uint64_t Fingerprint(bool /*grows*/) const override {
    MixState state = state_;
    state.damaged = 0;
    for (SourceState& source : state.sources) {
      source.eras.resize(source.drawn() == 0 ? 0 : 1);
      for (Era& era : source.eras) era.files.content.reset();  // One rank's index may lack it.
      source.sizes = {};
      source.marks = {};
    }
    return Hash64(Encode(state));
  }

  uint64_t pass() const override { return 0; }

  bool StartPass(uint64_t /*pass*/) override {
    if (state_.positions == 0) return false;
    state_.positions = state_.damaged = 0;
    for (SourceState& source : state_.sources) {
      source = {.name = source.name,
                .order = source.order,
                .eras = {{0, source.eras.back().files}},
                .sizes = source.sizes,
                .dropped = source.dropped,
                .marks = source.marks};
    }
    for (Member& member : members_) member.damaged.clear();
    return true;
  }

  std::optional<Standing> StandingOf(size_t source) const override {
    if (Lacks(source)) return std::nullopt;
    const uint64_t drawn = StateOf(source).drawn();
    const auto [pass, position] = StateOf(source).PositionOf(drawn);
    return Standing{{StateOf(source).StartOf(pass), {{1, position}}},
                    MixShare{members_[source].weight(), drawn}};
  }

  bool Lacks(size_t source) const override { return !members_[source].admitted; }

  Status Admit(size_t source, const Checkpoint& start, bool grows) override {
    if (start.dataset.records == 0) return NoRecords();
    Member& member = members_[source];
    member.start = start;
    if (const SourceState* known = state_.Find(member.name)) {
      // If they grow, the reader finds out whether it needs files that are gone.
      member.admitted = grows && !known->dropped;
      return {};
    }
    for (const SourceState& old : state_.sources) {
      if (old.eras.back().files != start.dataset || old.drawn() == 0 || start.dataset.indexed())
        continue;
      Warn(fmt::format(
          "source {} is new and starts at its first pass, though {} has read the same files",
          Printable(member.name), Printable(old.name)));
    }
    state_.sources.insert(
        std::ranges::lower_bound(state_.sources, member.name, {}, &SourceState::name),
        member.Fresh());
    member.admitted = true;
    return {};
  }

  std::optional<Checkpoint> Uncounted(size_t source) const override {
    if (!Lacks(source)) return std::nullopt;
    const SourceState& state = StateOf(source);
    return state.StartOf(state.PositionOf(state.drawn()).pass);
  }

  Status Count(size_t source, uint64_t /*records*/) override {
    StateOf(source).dropped = false;
    members_[source].admitted = true;
    return {};
  }

  bool DoWithoutFiles(size_t source, const std::optional<FileSet>& /*now*/) override {
    Member& member = members_[source];
    SourceState& state = StateOf(source);
    if (!state.dropped || state.eras.back().files.fingerprint == member.start.dataset.fingerprint)
      return false;
    Warn("source " + Printable(member.name) +
         " has other files than when it was dropped, so it starts at its first pass");
    state = member.Fresh();
    return member.admitted = true;
  }

  // The passes are the same on all ranks, since each counts the draws of the others too.
  std::optional<uint64_t> OpenPass(size_t source, std::optional<Run> ahead) override {
    Member& member = members_[source];
    if (member.weight() == 0) return std::nullopt;
    if (!ahead)
      return member.open_pass == 0 && StateOf(source).drawn() == 0 ? std::optional(0)
                                                                   : std::nullopt;
    if (ahead->end <= member.open_after) return std::nullopt;
    const TurnLaneMap lanes(StateOf(source));
    if (!RIO_PLANTED_BUG(mix_reopens_a_pass))
      member.open_pass = std::max(member.open_pass, lanes.FirstUntouchedPass(ahead->begin));
    if (lanes.FirstUntouchedPass(ahead->end) > member.open_pass) return member.open_pass;
    member.open_after = lanes.PositionsBefore(member.open_pass, ahead->end);
    return std::nullopt;
  }

  // They are also those of all later passes, until others are set.
  StatusOr<bool> SetFiles(size_t source, uint64_t pass, const FileSet& files,
                          std::optional<Run> ahead) override {
    if (files.identity.records == 0) return NoRecords();
    const bool other = StateOf(source).SetFiles(pass, files);
    members_[source].open_pass =
        std::max(pass + 1, ahead ? TurnLaneMap(StateOf(source)).FirstUntouchedPass(ahead->end) : 0);
    return other;
  }

  void Reopen() override {
    for (Member& member : members_) member.open_pass = 0;
  }

  DatasetIdentity FilesOf(size_t source, uint64_t pass) const override {
    return StateOf(source).StartOf(pass).dataset;
  }

  LoaderState LayoutOf(size_t source) const override {
    const SourceState* state = state_.Find(members_[source].name);
    if (state == nullptr) return {};
    LoaderState layout{
        .base = {state->eras.back().files, state->order, state->PositionOf(state->drawn()).pass},
        .sizes = state->sizes,
        .marks = state->marks};
    if (!state->turns.empty()) layout.cuts = {{state->turns.back().lanes}};
    return layout;
  }

  uint64_t FreePass(size_t source) const override {
    const SourceState& state = StateOf(source);
    if (state.drawn() == 0) return 0;
    return TurnLaneMap(state).FirstUntouchedPass(state.turns.back().positions);
  }

  void SetSizes(size_t source, const ChunkSizes& sizes) override { StateOf(source).sizes = sizes; }
  uint64_t records_left() const override { return kMaxMixPositions - state_.positions; }

  // Goes on in the state's turn if nothing has changed, and otherwise starts one for all sources.
  Status Cut(const std::vector<uint64_t>& lanes) override {
    MixState state = state_;
    std::vector<std::pair<SourceState*, Turn>> turns;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (members_[i].weight() == 0) continue;
      turns.emplace_back(state.Find(members_[i].name),
                         Turn{state.positions, shape_.lanes > 0 ? shape_.lanes : shape_.ranks,
                              members_[i].arc, lanes.at(i)});
    }
    const std::vector<Turn>& of_first = turns[0].first->turns;
    uint64_t begin = of_first.empty() ? 0 : of_first.back().begin;
    if (!std::ranges::all_of(turns, [&](const auto& next) {
          return GoesOn(next.first->turns, next.second, begin);
        })) {
      begin = state.positions;
      for (const auto& [source, turn] : turns) {
        RIO_RETURN_IF_ERROR(WithContext("source " + Printable(source->name),
                                        TurnLaneMap::StartTurn(*source, turn)));
      }
    }
    state_ = std::move(state);
    turn_begin_ = begin;
    for (Member& member : members_) member.open_after = 0;
    return {};
  }

  Deal deal() const override {
    std::vector<Deal::Part> parts;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (members_[i].weight() == 0) continue;
      const SourceState& state = StateOf(i);
      parts.push_back({i, std::make_shared<TurnLaneMap>(state), state.sizes, members_[i].arc,
                       Hash64(state.name)});
    }
    const SourceState& last = StateOf(parts.back().source);
    return {.parts = std::move(parts),
            .rule = last.turns.back().rule(),
            .key = HashMix(last.order.seed),
            .consumed_before = turn_begin_,
            .mixed = true};
  }

  Run positions() const override {
    return {state_.positions - turn_begin_, kMaxMixPositions - turn_begin_};
  }

  void Advance(uint64_t position) override {
    state_.positions = turn_begin_ + position;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (members_[i].weight() > 0) StateOf(i).turns.back().positions = position;
    }
  }

  void AddDamage(size_t source, uint64_t pass, const SkippedRun& skipped) override {
    state_.damaged += skipped.run.size();
    std::map<uint64_t, uint64_t>& damaged = members_.at(source).damaged;
    damaged[pass] += skipped.run.size();
    if (damaged.size() > kPassesCounted) damaged.erase(damaged.begin());
  }

  uint64_t damaged() const override { return state_.damaged; }

  uint64_t DamageIn(size_t source, uint64_t pass) const override {
    const std::map<uint64_t, uint64_t>& damaged = members_.at(source).damaged;
    return damaged.contains(pass) ? damaged.at(pass) : 0;
  }

 private:
  // What is known of a source, and is not saved.
  struct Member : WeightedSource {
    Checkpoint start;
    bool admitted = false;
    uint64_t open_pass = 0;                // The first whose files are not chosen yet.
    uint64_t open_after = 0;               // So many positions draw nothing from it.
    std::map<uint64_t, uint64_t> damaged;  // By pass, of the latest few.

    SourceState Fresh() const { return {name, start.order, {{0, start.dataset}}}; }
  };

  SourceState& StateOf(size_t source) { return *state_.Find(members_.at(source).name); }
  const SourceState& StateOf(size_t source) const { return *state_.Find(members_.at(source).name); }

  const Shape shape_;
  std::vector<Member> members_;
  MixState state_;
  uint64_t turn_begin_ = 0;
};

}  // namespace

std::unique_ptr<Schedule> NewMixSchedule(const Shape& shape,
                                         const std::vector<WeightedSource>& sources) {
  return std::make_unique<MixSchedule>(shape, sources);
}

}  // namespace riomaster
