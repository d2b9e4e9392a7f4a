#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/growth/growth.h"
#include "order/lanes.h"

namespace riomaster {

// What a loader has found out about the memory that its lanes need. It travels with the state, so
// that all ranks choose the same number of lanes.
struct ChunkSizes {
  uint64_t largest = 0;  // Of some chunks, decoded. 0 if they have not been measured.
  uint64_t total = 0;    // An estimate for the dataset, decoded.
  bool streamed = false;
  uint64_t reader = 0;  // What an open decoder of a streamed chunk holds.
  bool operator==(const ChunkSizes&) const = default;
};
BOOST_DESCRIBE_STRUCT(ChunkSizes, (), (largest, total, streamed, reader))

// A loader's position.
struct LoaderState {
  // What was consumed before the first cut: usually nothing. Its remaining runs are sorted.
  Checkpoint base;
  std::vector<Cut> cuts;
  std::vector<SkippedRun> damage;  // Consumed positions that had no record, sorted.
  uint64_t unlisted_damage = 0;    // How many more there were.
  ChunkSizes sizes;
  FileMarks marks;  // Of files that may grow.

  bool untouched() const { return ConsumedBy(cuts) == 0 && base.started.empty(); }

  // Counts the run, and lists it if there is room. It must be new.
  void AddDamage(const SkippedRun& skipped);
  uint64_t damaged() const;
  bool operator==(const LoaderState&) const = default;
};
BOOST_DESCRIBE_STRUCT(LoaderState, (), (base, cuts, damage, unlisted_damage, sizes, marks))

inline constexpr std::string_view kMixStatePrefix = "riomix1.";

bool IsLoaderState(std::string_view text);
std::string EncodeLoaderState(const LoaderState& state);
// Also takes a checkpoint, which becomes the base.
StatusOr<LoaderState> DecodeLoaderState(std::string_view text);

}  // namespace riomaster
