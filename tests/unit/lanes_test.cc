#include <random>
#include <set>

#include "loader/schedule/schedule.h"
#include "order/sequence.h"
#include "tests/support/fake_data.h"
#include "tests/support/testing.h"

namespace riomaster {
namespace {

using Numbers = std::vector<uint64_t>;

// The record at each position of the last cut that is not consumed.
Numbers Positions(const Lanes& lanes, const Cut& last) {
  Numbers numbers;
  for (uint64_t p = last.consumed; p < lanes.positions(); ++p) {
    lanes.VisitRows(p % last.lanes, {p / last.lanes, p / last.lanes + 1},
                    [&](riomaster::Run run) { numbers.push_back(run.begin); });
  }
  return numbers;
}

Numbers RecordsOf(const PassSequence& sequence) {
  Numbers numbers;
  while (numbers.size() < sequence.size()) {
    const TaskRun run = sequence.FirstRunOf({numbers.size(), sequence.size()});
    const Location at = sequence.data().Locate(run.task, run.begin, run.end,
                                               sequence.order().TaskKey(run.task), false);
    std::ranges::copy(RecordsIn(at.spans, at.skip, run.size()), std::back_inserter(numbers));
  }
  return numbers;
}

TEST(LaneCuts, AnyChainGivesEachRecordOnceAndAgreesWithItsCheckpoint) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Numbers chunks(1 + random() % 20);
    for (uint64_t& records : chunks) records = 1 + random() % 15;
    const auto data = FakeDataset({chunks}, 1 + random() % 3);
    PassSequence sequence(data, {IdentityOf(*data), {seed % 3 > 0, seed}, seed % 2});
    std::set<uint64_t> open;
    for (uint64_t record = 0; record < data->records(); ++record) open.insert(record);
    std::vector<Cut> cuts;
    while (!open.empty()) {
      cuts.push_back({1 + random() % 40});
      const Numbers records = RecordsOf(sequence);
      const Numbers order = Positions(
          Lanes(sequence.base().order, sequence.base().pass, sequence.size(), cuts), cuts.back());
      ASSERT_EQ(order.size(), open.size());
      cuts.back().consumed = std::min<uint64_t>(order.size(), random() % 60);
      for (uint64_t p = 0; p < cuts.back().consumed; ++p)
        ASSERT_EQ(open.erase(records[order[p]]), 1);
      const PassSequence rest(data, sequence.CheckpointAfter(cuts, {}).value());
      ASSERT_THAT(RecordsOf(rest), ::testing::UnorderedElementsAreArray(open));
      if (random() % 5 > 0) continue;
      sequence = rest;
      cuts.clear();
    }
  }
}

TEST(LoaderStates, ResizeIsRefusedBeforeTheStateCouldNotBeLoaded) {
  const std::unique_ptr<Schedule> schedule = NewPassSchedule({});
  ASSERT_OK(schedule->Admit(0, {{.records = 100000, .chunks = 1}}, /*grows=*/false));
  for (size_t cuts = 0; cuts < kMaxCuts; ++cuts) {
    ASSERT_OK(schedule->Cut({1 + cuts % 2}));
    schedule->Advance(1);
  }
  EXPECT_THAT(Message(schedule->Cut({3})), ::testing::HasSubstr("Finish the pass"));
  ASSERT_OK(schedule->Cut({2}));
  EXPECT_EQ(DecodeLoaderState(schedule->Save()).value().cuts.size(), kMaxCuts);
}

TEST(LoaderStates, ListOfDamageIsBoundedAndItsCountIsExact) {
  LoaderState state{{.dataset = {.records = 1000000, .chunks = 100000}}, {{240, 1000000}}};
  for (uint64_t task = 0; task < 100000; ++task) {
    for (const uint64_t begin : {0, 4, 2})
      state.AddDamage({{task, begin, begin + 2}, SkipCause::kDamaged, std::string(1000, 'r')});
  }
  EXPECT_EQ(state.damaged(), 600000);
  EXPECT_EQ(state.damage.at(0).run, (TaskRun{0, 0, 6}));
  EXPECT_LT(EncodeLoaderState(state).size(), 20000);
  EXPECT_EQ(DecodeLoaderState(EncodeLoaderState(state)).value(), state);
}

}  // namespace
}  // namespace riomaster
