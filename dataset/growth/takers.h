#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace riomaster {

// Who has taken a list of files: for each rank 0, a number that names the taker, or kDone.
//
// Ranks that cannot talk to each other cannot tell their job from its rerun either. So a list stays
// until all ranks are done with it, and a rerun that meets it takes it whole.
using Takers = std::vector<uint32_t>;
inline constexpr uint32_t kDone = UINT32_MAX;

inline uint32_t TakerNamed(uint32_t hash) { return std::clamp<uint32_t>(hash, 1, kDone - 1); }
inline bool AllCame(const Takers& takers) { return std::ranges::count(takers, 0) == 0; }
inline bool AllDone(const Takers& takers) {
  return std::ranges::count(takers, kDone) == std::ssize(takers);
}
// Whether the ranks must be counted anew, since this taker is of a later job.
inline bool IsOfLaterJob(const Takers& takers, uint64_t rank, uint32_t taker) {
  return AllCame(takers) && takers[rank] != taker;
}
// A rank that leaves in mid-pass before the others have come may be of a job that has failed.
inline bool IsDoneOnLeaving(const Takers& takers, uint64_t rank, uint32_t taker, bool finished) {
  return takers[rank] == taker && (finished || AllCame(takers));
}

}  // namespace riomaster
