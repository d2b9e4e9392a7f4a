#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/growth/growth.h"
#include "order/lanes.h"

namespace riomaster {

// Whether a loader reads its large chunks through local copies.
struct CopyUse {
  bool copies = false;
  // The passes before this one were begun by a release that had none, and keep their order.
  uint64_t since = 0;
  bool operator==(const CopyUse&) const = default;
};
BOOST_DESCRIBE_STRUCT(CopyUse, (), (copies, since))

// What a loader has found out about the memory that its lanes need. It travels with the state, so
// that all ranks choose the same number of lanes.
struct ChunkSizes {
  uint64_t largest = 0;  // Of some chunks, decoded. 0 if they have not been measured.
  uint64_t total = 0;    // An estimate for the dataset, decoded.
  bool streamed = false;
  uint64_t reader = 0;  // What an open decoder of a streamed chunk holds.
  std::optional<CopyUse> use;

  bool copies() const { return use && use->copies; }
  // Whether a shuffle of that pass goes through a streamed chunk by BlockOrder.
  bool ShufflesStreams(uint64_t pass) const { return copies() && streamed && pass >= use->since; }
  bool operator==(const ChunkSizes&) const = default;
};
BOOST_DESCRIBE_STRUCT(ChunkSizes, (), (largest, total, streamed, reader, use))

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

  // Whether a checkpoint can say the same.
  bool in_tasks() const {
    return base.dataset.in_tasks() &&
           (!base.order.shuffle || !sizes.ShufflesStreams(base.pass) ||
            ConsumedBy(cuts) % std::max<uint64_t>(1, base.dataset.records) == 0);
  }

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
