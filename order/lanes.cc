#include "order/lanes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/permutation.h"

namespace riomaster {

uint64_t ConsumedBy(const std::vector<Cut>& cuts) {
  uint64_t consumed = 0;
  for (const Cut& cut : cuts) consumed += cut.consumed;
  return consumed;
}

bool CutsFit(const std::vector<Cut>& cuts, uint64_t records) {
  for (const auto& [lanes, consumed] : cuts) {
    if (lanes < 1 || lanes > kMaxLanes || consumed > records) return false;
    records -= consumed;
  }
  return cuts.size() <= kMaxCuts;
}

void CutInto(uint64_t lanes, std::vector<Cut>& cuts) {
  if (!cuts.empty() && cuts.back().consumed == 0) cuts.pop_back();
  if (cuts.empty() || cuts.back().lanes != lanes) cuts.push_back({lanes});
}

Status CheckCutCount(const std::vector<Cut>& cuts) {
  if (cuts.size() <= kMaxCuts) return {};
  return absl::ResourceExhaustedError(fmt::format(
      "the lanes have changed {} times within one pass, which is the limit. Finish the pass with "
      "the ranks and settings of the last run",
      kMaxCuts));
}

// Each lane of an earlier cut may break a run, and a run is followed through all cuts.
double LookupsPerRecord(const std::vector<Cut>& cuts, uint64_t left) {
  double breaks = 0;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) breaks += static_cast<double>(cuts[i].lanes);
  return static_cast<double>(cuts.size()) * std::min(1.0, breaks / static_cast<double>(left + 1));
}

Lanes::Lanes(Order order, uint64_t pass, uint64_t records, const std::vector<Cut>& cuts)
    : shuffle_(order.shuffle), left_(records) {
  for (const Cut& cut : cuts) {
    RIO_CHECK(cut.lanes >= 1 && cut.lanes <= kMaxLanes && cut.consumed <= left_);
    levels_.push_back({left_,
                       HashMix(HashMix(order.seed, pass), levels_.size()),
                       cut.lanes,
                       {left_ / cut.lanes, left_ % cut.lanes},
                       {cut.consumed / cut.lanes, cut.consumed % cut.lanes}});
    left_ -= cut.consumed;
  }
}

// The longer pieces are spread evenly over the sequence, so neighbouring lanes are too.
uint64_t Lanes::StartOf(const Level& level, uint64_t lane) const {
  const uint64_t lanes = level.lanes;
  const uint64_t longer = level.all.longer;
  const bool is_long = lane < longer;
  const uint64_t alike = is_long ? longer : lanes - longer;
  uint64_t nth = is_long ? lane : lane - longer;
  if (shuffle_) nth = Permutation(is_long ? level.key : ~level.key, alike).At(nth);
  const uint64_t piece = is_long ? ((nth + 1) * lanes - 1) / alike : nth * lanes / alike;
  return piece * level.all.rows + piece * longer / lanes;
}

void Lanes::VisitRows(uint64_t lane, Run rows, Visit visit) const {
  const Level& level = levels_.back();
  rows.begin = std::max(rows.begin, level.consumed.ShareOf(lane));
  rows.end = std::min(rows.end, level.all.ShareOf(lane));
  if (rows.begin >= rows.end) return;
  const uint64_t start = StartOf(level, lane);
  VisitRange(levels_.size() - 1, {start + rows.begin, start + rows.end}, visit);
}

void Lanes::VisitRest(Visit visit) const {
  if (left_ > 0) VisitRange(levels_.size(), {0, left_}, visit);
}

void Lanes::VisitRange(size_t cuts, Run range, Visit visit) const {
  if (cuts == 0) return visit(range);
  const Level& level = levels_[cuts - 1];
  while (range.begin < range.end) {
    uint64_t lane = 0;  // The last whose tail starts at or before the range.
    for (uint64_t end = level.lanes; lane + 1 < end;) {
      const uint64_t middle = (lane + end) / 2;
      (level.TailsBefore(middle) <= range.begin ? lane : end) = middle;
    }
    const uint64_t count = std::min(range.end, level.TailsBefore(lane + 1)) - range.begin;
    const uint64_t begin =
        StartOf(level, lane) + level.consumed.ShareOf(lane) + range.begin - level.TailsBefore(lane);
    VisitRange(cuts - 1, {begin, begin + count}, visit);
    range.begin += count;
  }
}

}  // namespace riomaster
