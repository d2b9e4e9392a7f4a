#include "order/loader_state.h"

#include <algorithm>

#include "base/codec.h"
#include "base/text.h"
#include "order/checkpoint_text.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

constexpr std::string_view kStatePrefix = "rio2.";
constexpr size_t kMaxDamageListed = 256;
constexpr size_t kMaxReasonsListed = 32;
constexpr size_t kMaxListedReasonBytes = 300;

bool IsConsistent(const LoaderState& state) {
  return CutsFit(state.cuts, state.base.dataset.records) &&
         state.damage.size() <= kMaxDamageListed && std::ranges::is_sorted(state.base.remaining) &&
         state.unlisted_damage <= state.base.dataset.records &&
         std::ranges::all_of(state.damage, [&](const SkippedRun& skipped) {
           return skipped.run.task < state.base.dataset.tasks() &&
                  skipped.run.begin < skipped.run.end;
         });
}

}  // namespace

void LoaderState::AddDamage(const SkippedRun& skipped) {
  const auto joins = [](const SkippedRun& first, const SkippedRun& second) {
    return first.run.task == second.run.task && first.run.end == second.run.begin &&
           first.cause == second.cause &&
           (first.reason == second.reason || first.reason.empty() || second.reason.empty());
  };
  SkippedRun added{skipped.run, skipped.cause,
                   std::string(Shorten(skipped.reason, kMaxListedReasonBytes))};
  auto next = std::ranges::upper_bound(damage, added.run, {}, &SkippedRun::run);
  if (next != damage.end() && joins(added, *next)) {
    added.run.end = next->run.end;
    next = damage.erase(next);
  }
  if (next != damage.begin() && joins(next[-1], added)) {
    next[-1].run.end = added.run.end;
  } else if (damage.size() == kMaxDamageListed) {
    unlisted_damage += added.run.size();
  } else {
    const auto has_reason = [](const SkippedRun& listed) { return !listed.reason.empty(); };
    if (std::cmp_greater_equal(std::ranges::count_if(damage, has_reason), kMaxReasonsListed))
      added.reason.clear();
    damage.insert(next, std::move(added));
  }
}

uint64_t LoaderState::damaged() const {
  uint64_t records = unlisted_damage;
  for (const SkippedRun& skipped : damage) records += skipped.run.size();
  return records;
}

bool IsLoaderState(std::string_view text) { return Trim(text).starts_with(kStatePrefix); }

std::string EncodeLoaderState(const LoaderState& state) { return ToText(kStatePrefix, state); }

StatusOr<LoaderState> DecodeLoaderState(std::string_view text) {
  if (Trim(text).starts_with(kMixStatePrefix))
    return absl::InvalidArgumentError("this state is of a mix: load it into a loader with weights");
  LoaderState state;
  if (IsLoaderState(text)) {
    RIO_ASSIGN_OR_RETURN(state, FromText<LoaderState>(Trim(text).substr(kStatePrefix.size())));
    RIO_RETURN_IF_ERROR(CheckCheckpoint(state.base));
    if (!IsConsistent(state)) return DamagedCheckpoint("its position does not fit its dataset");
    return state;
  }
  RIO_ASSIGN_OR_RETURN(state.base, DecodeCheckpoint(text));
  std::ranges::sort(state.base.remaining);
  std::erase_if(state.base.skipped, [&](const SkippedRun& skipped) {
    if (skipped.cause != SkipCause::kDropped) state.AddDamage(skipped);
    return skipped.cause != SkipCause::kDropped;
  });
  return state;
}

}  // namespace riomaster
