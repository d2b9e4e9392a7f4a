#include <numeric>
#include <random>
#include <set>

#include "order/turn_lane_map.h"
#include "tests/support/testing.h"

namespace riomaster {
namespace {

std::vector<riomaster::Run> RandomArcs(std::mt19937_64& random, size_t sources) {
  std::vector<double> weights(sources);
  for (double& weight : weights) weight = 1 + static_cast<double>(random() % 30);
  return ArcsOf(weights);
}

TEST(MixRule, CountsWhatTheDealerDeals) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const uint64_t lanes = 1 + random() % 50;
    const MixRule rule(lanes, random() >> 11);
    const std::vector<riomaster::Run> arcs = RandomArcs(random, 1 + random() % 6);
    const uint64_t begin = seed % 2 == 0 ? 0 : random() >> 12;
    std::vector<uint64_t> drawn;
    drawn.reserve(arcs.size());
    for (const riomaster::Run& arc : arcs) drawn.push_back(rule.Draws(arc, begin));
    ASSERT_EQ(std::accumulate(drawn.begin(), drawn.end(), uint64_t{0}), begin);
    for (Dealer dealer(rule, arcs, 0, 1, begin); dealer.position() < begin + 150;
         dealer.Advance()) {
      const auto [source, index] = dealer.draw();
      const uint64_t lane = dealer.position() % lanes;
      ASSERT_EQ(index, rule.DrawsOfLane(arcs[source], dealer.position(), lane) * lanes + lane);
      ASSERT_EQ(++drawn[source], rule.Draws(arcs[source], dealer.position() + 1));
    }
  }
}

TEST(MixRule, AnyStretchIsCloseToTheWeights) {
  std::mt19937_64 random(1);
  for (const uint64_t lanes : {1, 2, 3, 6, 8, 55, 89, 144, 240, 377, 1024, 15360, 1 << 20}) {
    for (int trial = 0; trial < 100; ++trial) {
      const MixRule rule(lanes, random() % 1000000);
      const uint64_t begin = random() % 1000000000;
      for (const riomaster::Run& arc : RandomArcs(random, 2 + trial % 5)) {
        const auto error = [&](uint64_t positions) {
          const uint64_t drawn = rule.Draws(arc, begin + positions) - rule.Draws(arc, begin);
          return std::abs(static_cast<double>(drawn) -
                          static_cast<double>(positions * arc.size()) / kCircle);
        };
        ASSERT_LE(error(20000), 8) << lanes;
        ASSERT_LE(error(64), 4) << lanes;
      }
    }
  }
}

TEST(TurnLaneMap, AnyChainOfTurnsDrawsEachRecordOfAPassOnce) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto files = [&] { return DatasetIdentity{.records = 1 + random() % (2 << seed % 9)}; };
    SourceState source{.order = {seed % 3 > 0, seed}, .eras = {{0, files()}}};
    std::set<std::pair<uint64_t, uint64_t>> seen;
    const auto draw = [&](const std::vector<riomaster::Run>& arcs, uint64_t mix_lanes,
                          uint64_t positions) {
      const Turn turn{seen.size(), mix_lanes, arcs[0], mix_lanes * (1 + random() % 4)};
      ASSERT_TRUE(TurnLaneMap::StartTurn(source, turn).ok());
      const uint64_t untouched = TurnLaneMap(source).FirstUntouchedPass(0);
      ASSERT_EQ(untouched, seen.empty() ? 0 : seen.rbegin()->first + 1);
      if (untouched > source.eras.back().first_pass && random() % 4 == 0)
        source.eras.push_back({untouched, files()});
      const TurnLaneMap lane_map(source);
      const uint64_t safe = lane_map.PositionsBefore(untouched, 0);
      for (Dealer dealer(turn.rule(), arcs, 0, 1, 0); dealer.position() < positions;
           dealer.Advance()) {
        const auto [drawn_from, index] = dealer.draw();
        if (drawn_from > 0) continue;
        const uint64_t row = index / turn.lanes;
        lane_map.VisitRows(index % turn.lanes, {row, row + 1},
                           [&](uint64_t pass, riomaster::Run run) {
                             EXPECT_TRUE(seen.emplace(pass, run.begin).second);
                             EXPECT_LT(run.begin, source.StartOf(pass).dataset.records);
                             EXPECT_TRUE(dealer.position() > safe ||
                                         (pass >= untouched) == (dealer.position() == safe));
                           });
      }
      source.turns.back().positions = positions;
      ASSERT_EQ(source.drawn(), seen.size());
    };
    for (int turn = 0; turn < 12; ++turn)
      draw(RandomArcs(random, 1 + random() % 3), 1 + random() % 12, random() % (4 << random() % 6));
    // Once all that was owed is drawn, the records have no gap.
    draw({{0, kCircle}}, 1, 100);
    const auto [pass, position] = source.PositionOf(seen.size());
    EXPECT_EQ(std::distance(seen.lower_bound({pass, 0}), seen.end()), position);
    draw({{0, kCircle}}, 1, 1);
    EXPECT_EQ(source.turns.size(), 2);
  }
}

}  // namespace
}  // namespace riomaster
