#pragma once

// A loader's plan in closed form. A sequence of records is cut into L pieces of equal size, give or
// take one, and the pieces are dealt to L lanes. Position p is row p / L of lane p % L. States
// depend on the exact values, which docs/checkpoints.md specifies.

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "riomaster/checkpoint.h"

namespace riomaster {

// A sequence was dealt to so many lanes, and so many of its positions are consumed.
struct Cut {
  uint64_t lanes = 1;
  uint64_t consumed = 0;
  bool operator==(const Cut&) const = default;
};
BOOST_DESCRIBE_STRUCT(Cut, (), (lanes, consumed))

inline constexpr uint64_t kMaxLanes = uint64_t{1} << 32;
inline constexpr size_t kMaxCuts = 8192;

uint64_t ConsumedBy(const std::vector<Cut>& cuts);
// Whether they keep to the limits, and consume no more than `records`.
bool CutsFit(const std::vector<Cut>& cuts, uint64_t records);

// Goes on in the last cut if that has so many lanes, and otherwise adds one.
void CutInto(uint64_t lanes, std::vector<Cut>& cuts);
// Refuses more than can be loaded.
Status CheckCutCount(const std::vector<Cut>& cuts);
// About how many levels of `cuts` are passed for each record of the `left`, to find them all.
double LookupsPerRecord(const std::vector<Cut>& cuts, uint64_t left);

// The first cut divides the base sequence. Each later one divides the tails that the cut before it
// has left, end to end. All ranges that come out are of the base sequence.
class Lanes {
 public:
  using Visit = absl::FunctionRef<void(Run)>;

  // The cuts must consume no more than `records`, the size of the base sequence.
  Lanes(Order order, uint64_t pass, uint64_t records, const std::vector<Cut>& cuts);

  // These two are of the last cut. How many positions it has, and a lane's records in these rows,
  // apart from those that are consumed.
  uint64_t positions() const { return levels_.back().size; }
  void VisitRows(uint64_t lane, Run rows, Visit visit) const;

  // All that no cut has consumed.
  void VisitRest(Visit visit) const;

 private:
  // So many positions, dealt to a cut's lanes.
  struct Dealt {
    uint64_t rows;
    uint64_t longer;  // So many lanes have one more.

    uint64_t ShareOf(uint64_t lane) const { return rows + (lane < longer ? 1 : 0); }
    uint64_t SharesBefore(uint64_t lane) const { return lane * rows + std::min(lane, longer); }
  };
  struct Level {
    uint64_t size;
    uint64_t key;
    uint64_t lanes;
    Dealt all;
    Dealt consumed;

    uint64_t TailsBefore(uint64_t lane) const {
      return all.SharesBefore(lane) - consumed.SharesBefore(lane);
    }
  };

  uint64_t StartOf(const Level& level, uint64_t lane) const;
  // `range` is of the sequence that the first `cuts` have left.
  void VisitRange(size_t cuts, Run range, Visit visit) const;

  bool shuffle_;
  uint64_t left_;
  std::vector<Level> levels_;
};

}  // namespace riomaster
