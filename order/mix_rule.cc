#include "order/mix_rule.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace riomaster {
namespace {

using Wide = __uint128_t;

// (sqrt(5) - 1) / 2 of `size`, rounded down.
uint64_t GoldenPart(uint64_t size) { return Wide{size} * 0x9e3779b97f4a7c15 >> 64; }

// The multiples of `step` spread the more evenly, the smaller the terms of the continued fraction
// of step / size are. This adds up those that matter for the first billion.
uint64_t Roughness(uint64_t step, uint64_t size) {
  uint64_t sum = 0;
  for (; step > uint64_t{1} << 32; size = std::exchange(step, size % step)) sum += size / step;
  return sum;
}

struct Progression {
  uint64_t count;
  uint64_t first;
  uint64_t step;
};

// The sum of the terms, each divided by `divisor` and rounded down, modulo 2^64. It counts the
// lattice points under a line, and swaps the axes as Euclid's algorithm does.
uint64_t SumOfQuotients(Progression terms, uint64_t divisor) {
  uint64_t sum = 0;
  while (terms.count > 0) {
    const auto pairs = static_cast<uint64_t>(Wide{terms.count} * (terms.count - 1) / 2);
    sum += pairs * (terms.step / divisor) + terms.count * (terms.first / divisor);
    const uint64_t step = terms.step % divisor;
    const Wide top = Wide{step} * terms.count + terms.first % divisor;
    terms = {static_cast<uint64_t>(top / divisor), static_cast<uint64_t>(top % divisor), divisor};
    divisor = step;
  }
  return sum;
}

// How many of the terms, modulo `size`, are below `limit`.
uint64_t CountBelow(const Progression& terms, uint64_t size, uint64_t limit) {
  const Progression shifted{terms.count, terms.first + size - limit, terms.step};
  return terms.count - (SumOfQuotients(shifted, size) - SumOfQuotients(terms, size));
}

}  // namespace

std::vector<Run> ArcsOf(const std::vector<double>& weights) {
  const double largest = std::ranges::max(weights);  // So that the sum cannot overflow.
  std::vector<double> sums{0};
  for (const double weight : weights) sums.push_back(sums.back() + weight / largest);
  const auto on_circle = [&](size_t i) -> uint64_t {
    return std::llround(sums[i] / sums.back() * static_cast<double>(kCircle));
  };
  std::vector<Run> arcs;
  arcs.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) arcs.push_back({on_circle(i), on_circle(i + 1)});
  return arcs;
}

MixRule::MixRule(uint64_t lanes, uint64_t first_row)
    : lanes_(lanes), first_row_(first_row), gap_((uint64_t{1} << 62) / lanes), size_(gap_ * lanes) {
  constexpr uint64_t kStridesTried = 64;
  std::vector<uint64_t> lane_steps;
  std::vector<uint64_t> row_steps;
  for (uint64_t i = 0; i < std::min(lanes, kStridesTried); ++i) {
    const uint64_t stride = (GoldenPart(lanes) + i) % lanes;
    if (std::gcd(stride, lanes) == 1) lane_steps.push_back(stride * gap_);
    row_steps.push_back(stride * gap_ + GoldenPart(gap_));
  }
  const auto roughness = [this](uint64_t step) { return Roughness(step, size_); };
  lane_step_ = std::ranges::min(lane_steps, {}, roughness);
  row_step_ = std::ranges::min(row_steps, {}, roughness);
}

uint64_t MixRule::Scale(uint64_t on_circle) const { return Wide{on_circle} * size_ / kCircle; }

uint64_t MixRule::PointOf(uint64_t row, uint64_t lane) const {
  return (Wide{first_row_ + row} * row_step_ + Wide{lane} * lane_step_) % size_;
}

uint64_t MixRule::RowsOf(uint64_t positions, uint64_t lane) const {
  return positions / lanes_ + (lane < positions % lanes_ ? 1 : 0);
}

uint64_t MixRule::Draws(Run arc, uint64_t positions) const {
  const uint64_t length = Scale(arc.end) - Scale(arc.begin);
  const uint64_t back = size_ - Scale(arc.begin);
  const uint64_t rows = positions / lanes_;
  return rows * (length / gap_) +
         CountBelow({rows, PointOf(0, 0) + back, row_step_}, gap_, length % gap_) +
         CountBelow({positions % lanes_, PointOf(rows, 0) + back, lane_step_}, size_, length);
}

uint64_t MixRule::DrawsOfLane(Run arc, uint64_t positions, uint64_t lane) const {
  return CountBelow(
      {RowsOf(positions, lane), PointOf(0, lane) + size_ - Scale(arc.begin), row_step_}, size_,
      Scale(arc.end) - Scale(arc.begin));
}

Dealer::Dealer(const MixRule& rule, const std::vector<Run>& arcs, uint64_t rank, uint64_t ranks,
               uint64_t begin)
    : rule_(rule),
      ranks_(ranks),
      shared_(rule.lanes_ < ranks),
      position_(begin + (ranks + rank - begin % ranks) % ranks),
      lane_(position_ % rule.lanes_ / ranks) {
  for (const Run& arc : arcs) ends_.push_back(rule.Scale(arc.end));
  for (uint64_t lane = shared_ ? 0 : rank; lane < rule.lanes_; lane += ranks) {
    points_.push_back(rule.PointOf(rule.RowsOf(begin, lane), lane));
    for (const Run& arc : arcs)
      indices_.push_back(rule.DrawsOfLane(arc, begin, lane) * rule.lanes_ + lane);
  }
  ChooseSource();
}

void Dealer::Advance() {
  indices_[lane_ * ends_.size() + source_] += rule_.lanes_;
  uint64_t& point = points_[lane_];
  point += rule_.row_step_;
  if (point >= rule_.size_) point -= rule_.size_;
  position_ += ranks_;
  if (++lane_ == points_.size()) lane_ = 0;
  ChooseSource();
}

void Dealer::ChooseSource() {
  const uint64_t point = shared_ ? rule_.PointOf(position_, 0) : points_[lane_];
  source_ = std::ranges::upper_bound(ends_, point) - ends_.begin();
}

// The other ranks have drawn from the lane in between.
uint64_t Dealer::SharedIndex() const {
  const uint64_t begin = source_ == 0 ? 0 : ends_[source_ - 1];
  return CountBelow({position_, rule_.PointOf(0, 0) + rule_.size_ - begin, rule_.row_step_},
                    rule_.size_, ends_[source_] - begin);
}

}  // namespace riomaster
