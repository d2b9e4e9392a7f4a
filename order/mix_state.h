#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "order/lane_map.h"
#include "order/loader_state.h"
#include "order/mix_rule.h"

namespace riomaster {

// A source's part in a stretch of the mix with the same weights and lanes.
struct Turn {
  uint64_t begin = 0;  // The mix's position, which is also the rule's first row.
  uint64_t mix_lanes = 1;
  Run arc;
  uint64_t lanes = 1;  // Into which the source's passes are cut: a multiple of `mix_lanes`.
  uint64_t positions = 0;

  MixRule rule() const { return {mix_lanes, begin}; }
  bool operator==(const Turn&) const = default;
};
BOOST_DESCRIBE_STRUCT(Turn, (), (begin, mix_lanes, arc, lanes, positions))

// The files that a source has from some pass on.
struct Era {
  uint64_t first_pass = 0;
  DatasetIdentity files;
  bool operator==(const Era&) const = default;
};
BOOST_DESCRIBE_STRUCT(Era, (), (first_pass, files))

struct SourceState {
  std::string name;
  Order order;
  std::vector<Era> eras;  // The first is from pass 0. None is without records.
  ChunkSizes sizes;
  // The first turn begins with `repaid` records that earlier turns had passed over, and draws them
  // all. It goes on with what `cuts` leave of `pass`.
  uint64_t pass = 0;
  std::vector<Cut> cuts;
  uint64_t repaid = 0;
  std::vector<Turn> turns;
  bool dropped = false;
  FileMarks marks;

  Checkpoint StartOf(uint64_t a_pass) const;
  // From a pass on that nothing is drawn from. Returns whether they are other files than planned.
  bool SetFiles(uint64_t a_pass, const FileSet& files);
  // With the passes laid end to end.
  uint64_t RecordsBefore(uint64_t a_pass) const;
  PassPosition PositionOf(uint64_t record) const;
  // In all.
  uint64_t drawn() const;
  bool operator==(const SourceState&) const = default;
};
BOOST_DESCRIBE_STRUCT(SourceState, (),
                      (name, order, eras, sizes, pass, cuts, repaid, turns, dropped, marks))

// A mix's position.
struct MixState {
  uint64_t positions = 0;            // Consumed, damage included.
  std::vector<SourceState> sources;  // By name.
  uint64_t damaged = 0;

  // Null if there is none.
  const SourceState* Find(const std::string& name) const;
  SourceState* Find(const std::string& name) {
    return const_cast<SourceState*>(std::as_const(*this).Find(name));
  }
  bool operator==(const MixState&) const = default;
};
BOOST_DESCRIBE_STRUCT(MixState, (), (positions, sources, damaged))

inline constexpr uint64_t kMaxMixPositions = uint64_t{1} << 53;

std::string EncodeMixState(const MixState& state);
StatusOr<MixState> DecodeMixState(std::string_view text);

}  // namespace riomaster
