#include "order/turn_lane_map.h"

#include <algorithm>

#include "base/planted_bug.h"

namespace riomaster {
namespace {

// For each of the mix's lanes, the index that it would draw next.
std::vector<uint64_t> NextIndices(const Turn& turn, uint64_t positions) {
  const MixRule rule = turn.rule();
  std::vector<uint64_t> indices(turn.mix_lanes);
  for (uint64_t lane = 0; lane < turn.mix_lanes; ++lane)
    indices[lane] = rule.DrawsOfLane(turn.arc, positions, lane) * turn.mix_lanes + lane;
  return indices;
}

// One more than the furthest index that is drawn.
uint64_t EdgeOf(const std::vector<uint64_t>& next_indices) {
  return std::max<uint64_t>(std::ranges::max(next_indices) + 1, next_indices.size()) -
         next_indices.size();
}

}  // namespace

TurnLaneMap::TurnLaneMap(SourceState source)
    : source_(std::move(source)),
      pass_(source_.pass),
      cuts_(source_.cuts),
      repaid_(source_.repaid) {
  const std::vector<Turn> turns = source_.turns;
  for (size_t i = 0; i + 1 < turns.size(); ++i) {
    SourceState before{.pass = pass_, .cuts = cuts_, .repaid = owed()};
    if (!EndTurn(turns[i])) continue;
    source_.pass = before.pass;
    source_.cuts = std::move(before.cuts);
    source_.repaid = before.repaid;
    source_.turns.assign(turns.begin() + static_cast<ptrdiff_t>(i), turns.end());
  }
  CutInto(turns.back().lanes, cuts_);
  start_ = source_.StartOf(pass_);
}

Status TurnLaneMap::StartTurn(SourceState& source, const Turn& next) {
  SourceState changed = source;
  std::erase_if(changed.turns,
                [](const Turn& turn) { return turn.rule().Draws(turn.arc, turn.positions) == 0; });
  changed.turns.push_back(next);
  TurnLaneMap lane_map(std::move(changed));
  RIO_RETURN_IF_ERROR(CheckCutCount(lane_map.cuts_));
  source = std::move(lane_map.source_);
  return {};
}

bool TurnLaneMap::EndTurn(const Turn& turn) {
  CutInto(turn.lanes, cuts_);
  const std::vector<uint64_t> next = NextIndices(turn, turn.positions);
  const uint64_t end = std::max(EdgeOf(next), owed());
  std::vector<Owed> passed_over;
  for (uint64_t index = std::ranges::min(next); index < end; ++index) {
    if (index < next[index % turn.mix_lanes]) continue;
    const uint64_t row = index / lanes();
    VisitRows(index % lanes(), {row, row + 1}, [&](uint64_t pass, Run run) {
      passed_over.push_back({pass, run.begin});
    });
  }
  const bool repays_all = std::ranges::min(next) >= owed();
  const auto [pass, position] = source_.PositionOf(reached() + end - owed());
  if (pass == pass_) {
    cuts_.back().consumed += end - owed();
  } else {
    pass_ = pass;
    cuts_ = {{turn.lanes, position}};
  }
  repaid_ = 0;
  if (RIO_PLANTED_BUG(turn_forgets_what_it_owes)) passed_over.clear();
  owed_ = std::move(passed_over);
  return repays_all;
}

void TurnLaneMap::VisitRows(uint64_t lane, Run rows, Visit visit) const {
  const uint64_t count = lanes();
  while (rows.begin < rows.end) {
    const uint64_t index = rows.begin * count + lane;
    if (index < owed()) {
      if (index >= repaid_) {
        const auto [pass, record] = owed_[index - repaid_];
        visit(pass, {record, record + 1});
      }
      ++rows.begin;
      continue;
    }
    const PassPosition at = source_.PositionOf(reached() + index - owed());
    const bool current = at.pass == pass_;
    const Lanes cut(source_.order, at.pass, source_.StartOf(at.pass).dataset.records,
                    current ? cuts_ : std::vector<Cut>{{count}});
    const uint64_t position = current ? cuts_.back().consumed + index - owed() : at.position;
    const uint64_t taken = std::min(rows.size(), (cut.positions() - position - 1) / count + 1);
    cut.VisitRows(position % count, {position / count, position / count + taken},
                  [&](Run run) { visit(at.pass, run); });
    rows.begin += taken;
  }
}

uint64_t TurnLaneMap::FirstUntouchedPass(uint64_t positions) const {
  const uint64_t edge = EdgeOf(NextIndices(source_.turns.back(), positions));
  const auto [pass, position] = source_.PositionOf(reached() + edge - std::min(edge, owed()));
  return pass + (position > 0 ? 1 : 0);
}

uint64_t TurnLaneMap::PositionsBefore(uint64_t pass, uint64_t known) const {
  uint64_t stride = 1;
  while (known + stride <= kMaxMixPositions && FirstUntouchedPass(known + stride) <= pass)
    known += std::exchange(stride, 2 * stride);
  while ((stride /= 2) > 0) {
    if (FirstUntouchedPass(known + stride) <= pass) known += stride;
  }
  return known;
}

}  // namespace riomaster
