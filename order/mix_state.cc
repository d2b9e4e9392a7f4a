#include "order/mix_state.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "order/checkpoint_text.h"

namespace riomaster {
namespace {

bool IsConsistent(const Turn& turn) {
  return turn.mix_lanes >= 1 && turn.mix_lanes <= kMaxMixLanes && turn.lanes >= 1 &&
         turn.lanes <= kMaxLanes && turn.lanes % turn.mix_lanes == 0 &&
         turn.arc.begin < turn.arc.end && turn.arc.end <= kCircle &&
         turn.begin <= kMaxMixPositions && turn.positions <= kMaxMixPositions;
}

bool IsConsistent(const SourceState& source) {
  const std::vector<Era>& eras = source.eras;
  return !eras.empty() && eras[0].first_pass == 0 &&
         std::ranges::is_sorted(eras, {}, &Era::first_pass) &&
         std::ranges::all_of(eras,
                             [](const Era& era) {
                               return era.files.records > 0 && CheckCheckpoint({era.files}).ok();
                             }) &&
         CutsFit(source.cuts, source.StartOf(source.pass).dataset.records) &&
         source.repaid <= source.RecordsBefore(source.pass) + ConsumedBy(source.cuts) &&
         std::ranges::all_of(source.turns, [](const Turn& turn) { return IsConsistent(turn); });
}

}  // namespace

Checkpoint SourceState::StartOf(uint64_t a_pass) const {
  return {std::ranges::upper_bound(eras, a_pass, {}, &Era::first_pass)[-1].files, order, a_pass};
}

bool SourceState::SetFiles(uint64_t a_pass, const FileSet& files) {
  const std::vector<Era> before = eras;
  const double growth = static_cast<double>(files.identity.bytes) /
                        static_cast<double>(std::max<uint64_t>(1, eras.back().files.bytes));
  sizes.total = static_cast<uint64_t>(static_cast<double>(sizes.total) * growth);
  std::erase_if(eras, [&](const Era& era) { return era.first_pass >= a_pass; });
  if (eras.empty() || eras.back().files != files.identity) eras.push_back({a_pass, files.identity});
  marks = files.marks;
  return eras != before;
}

uint64_t SourceState::RecordsBefore(uint64_t a_pass) const {
  uint64_t records = 0;
  for (const Era& era : std::views::reverse(eras)) {
    if (era.first_pass >= a_pass) continue;
    records += (a_pass - era.first_pass) * era.files.records;
    a_pass = era.first_pass;
  }
  return records;
}

PassPosition SourceState::PositionOf(uint64_t record) const {
  auto era = eras.begin();
  for (; era + 1 != eras.end(); ++era) {
    const uint64_t passes = era[1].first_pass - era->first_pass;
    if (record / era->files.records < passes) break;
    record -= passes * era->files.records;
  }
  return {era->first_pass + record / era->files.records, record % era->files.records};
}

uint64_t SourceState::drawn() const {
  uint64_t records = RecordsBefore(pass) + ConsumedBy(cuts) - repaid;
  for (const Turn& turn : turns) records += turn.rule().Draws(turn.arc, turn.positions);
  return records;
}

const SourceState* MixState::Find(const std::string& name) const {
  const auto found = std::ranges::lower_bound(sources, name, {}, &SourceState::name);
  return found != sources.end() && found->name == name ? &*found : nullptr;
}

std::string EncodeMixState(const MixState& state) { return ToText(kMixStatePrefix, state); }

StatusOr<MixState> DecodeMixState(std::string_view text) {
  if (!Trim(text).starts_with(kMixStatePrefix)) {
    RIO_RETURN_IF_ERROR(DecodeLoaderState(text).status());
    return absl::InvalidArgumentError(
        "this state is of a loader with one dataset, and a mix cannot go on from it");
  }
  RIO_ASSIGN_OR_RETURN(MixState state,
                       FromText<MixState>(Trim(text).substr(kMixStatePrefix.size())));
  if (state.positions > kMaxMixPositions ||
      std::ranges::adjacent_find(state.sources, std::greater_equal(), &SourceState::name) !=
          state.sources.end() ||
      !std::ranges::all_of(state.sources, [](const auto& source) { return IsConsistent(source); }))
    return DamagedCheckpoint("its position does not fit its sources");
  return state;
}

}  // namespace riomaster
