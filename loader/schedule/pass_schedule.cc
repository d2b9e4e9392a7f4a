#include "loader/schedule/schedule.h"

#include "base/checksum.h"
#include "base/hash_mix.h"
#include "base/planted_bug.h"
#include "order/checkpoint_text.h"

namespace riomaster {
namespace {

class PassSchedule final : public Schedule {
 public:
  explicit PassSchedule(const Shape& shape) : shape_(shape) {}
  std::unique_ptr<Schedule> Clone() const override { return std::make_unique<PassSchedule>(*this); }

  Status Load(std::string_view text) override {
    RIO_ASSIGN_OR_RETURN(state_, DecodeLoaderState(text));
    if (RIO_PLANTED_BUG(load_forgets_a_cut) && state_.cuts.size() > 2) state_.cuts.pop_back();
    known_ = true;
    files_fixed_ = false;
    records_.reset();
    return {};
  }

  std::string Save() const override { return EncodeLoaderState(Saved()); }

  uint64_t Fingerprint(bool grows) const override {
    LoaderState state{state_.base, Saved().cuts};
    state.base.dataset.content.reset();  // One rank's index may lack it.
    if (grows && (state.untouched() || IsOver())) state.base.dataset = {};
    if (grows && IsOver()) state.cuts = {{1, 1}};
    return Hash64(Encode(state));
  }

  uint64_t pass() const override { return state_.base.pass; }

  bool StartPass(uint64_t pass) override {
    const LoaderState start{.base = {state_.base.dataset, state_.base.order, pass},
                            .sizes = state_.sizes,
                            .marks = state_.marks};
    if (start == Saved()) return false;
    state_ = start;
    files_fixed_ = false;
    if (records_) records_ = state_.base.dataset.records;
    return true;
  }

  std::optional<Standing> StandingOf(size_t /*source*/) const override {
    return known_ ? std::optional(Standing{Saved()}) : std::nullopt;
  }

  bool Lacks(size_t /*source*/) const override { return !known_; }

  Status Admit(size_t /*source*/, const Checkpoint& start, bool grows) override {
    if (start.dataset.WithoutView().records == 0 && !grows && !start.dataset.indexed()) {
      return absl::DataLossError(
          "the dataset's files hold no records. Check the glob, or give grow if they come later");
    }
    state_ = {start};
    records_ = start.dataset.records;
    known_ = true;
    return {};
  }

  std::optional<Checkpoint> Uncounted(size_t /*source*/) const override {
    return records_ ? std::nullopt : std::optional(state_.base);
  }

  Status Count(size_t /*source*/, uint64_t records) override {
    if (ConsumedBy(state_.cuts) > records)
      return DamagedCheckpoint("its position does not fit its dataset");
    records_ = records;
    return {};
  }

  // A pass that is over ends just as well on the files that are there now.
  bool DoWithoutFiles(size_t /*source*/, const std::optional<FileSet>& now) override {
    if (!now || !IsOver()) return false;
    records_ = now->identity.records;
    state_ = {.base = {now->identity, state_.base.order, state_.base.pass},
              .cuts = {{1, *records_}},
              .unlisted_damage = std::min(state_.damaged(), *records_),
              .marks = now->marks};
    return true;
  }

  std::optional<uint64_t> OpenPass(size_t /*source*/, std::optional<Run> ahead) override {
    return !ahead && state_.untouched() && !files_fixed_ ? std::optional(pass()) : std::nullopt;
  }

  StatusOr<bool> SetFiles(size_t /*source*/, uint64_t /*pass*/, const FileSet& files,
                          std::optional<Run> /*ahead*/) override {
    const bool other = std::exchange(state_.base.dataset, files.identity) != files.identity;
    if (other) state_.sizes = {};
    state_.marks = files.marks;
    files_fixed_ = true;
    records_.reset();
    return other;
  }

  void Reopen() override { files_fixed_ = false; }

  DatasetIdentity FilesOf(size_t /*source*/, uint64_t /*pass*/) const override {
    return state_.base.dataset;
  }

  LoaderState LayoutOf(size_t /*source*/) const override { return Saved(); }
  uint64_t FreePass(size_t /*source*/) const override {
    return state_.untouched() ? 0 : pass() + 1;
  }
  void SetSizes(size_t /*source*/, const ChunkSizes& sizes) override { state_.sizes = sizes; }
  uint64_t records_left() const override { return records_.value() - ConsumedBy(state_.cuts); }

  Status Cut(const std::vector<uint64_t>& lanes) override {
    std::vector<riomaster::Cut> cuts = state_.cuts;
    CutInto(lanes.at(0), cuts);
    if (RIO_PLANTED_BUG(resize_keeps_position) && cuts.size() > 1 && cuts.back().consumed == 0) {
      cuts.pop_back();
      cuts.back().lanes = lanes[0];
    }
    RIO_RETURN_IF_ERROR(CheckCutCount(cuts));
    state_.cuts = std::move(cuts);
    end_ = state_.cuts.back().consumed + shape_.Taken(records_left());
    return {};
  }

  Deal deal() const override {
    const Checkpoint& base = state_.base;
    return {.parts = {{0, std::make_shared<PassLaneMap>(base, records_.value(), state_.cuts),
                       state_.sizes}},
            .rule = {shape_.ranks, 0},
            .key = HashMix(base.order.seed, base.pass),
            .consumed_before = base.dataset.records - records_left() - positions().begin};
  }

  Run positions() const override { return {state_.cuts.back().consumed, end_}; }
  void Advance(uint64_t position) override { state_.cuts.back().consumed = position; }

  void AddDamage(size_t /*source*/, uint64_t /*pass*/, const SkippedRun& skipped) override {
    state_.AddDamage(skipped);
  }
  uint64_t damaged() const override { return state_.damaged(); }
  uint64_t DamageIn(size_t /*source*/, uint64_t /*pass*/) const override { return damaged(); }

 private:
  LoaderState Saved() const {
    LoaderState state = state_;
    if (!state.cuts.empty() && state.cuts.back().consumed == 0) state.cuts.pop_back();
    return state;
  }

  // Whether the pass has no step left. It needs no count.
  bool IsOver() const {
    const uint64_t records = state_.base.dataset.records;
    return !state_.untouched() && state_.base.started.empty() &&
           shape_.StepsFor(records - std::min(records, ConsumedBy(state_.cuts))) == 0;
  }

  const Shape shape_;
  LoaderState state_;
  bool known_ = false;
  bool files_fixed_ = false;
  std::optional<uint64_t> records_;  // That the state's base leaves.
  uint64_t end_ = 0;
};

}  // namespace

std::unique_ptr<Schedule> NewPassSchedule(const Shape& shape) {
  return std::make_unique<PassSchedule>(shape);
}

}  // namespace riomaster
