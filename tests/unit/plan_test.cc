#include "loader/plan.h"

#include <random>

#include "tests/support/core_fixture.h"

namespace riomaster {
namespace {

class Plans : public CoreScript {
 protected:
  // Each rank's records in each of at most `steps` steps. `at` moves on.
  std::vector<std::vector<uint64_t>> Follow(Checkpoint& at, const PlanShape& shape,
                                            uint64_t steps) {
    const GetPlanReply reply =
        Call(GetPlanRequest{.checkpoint = EncodeCheckpoint(at), .max_tasks = 1000});
    std::vector<std::vector<uint64_t>> batches;
    PlanPosition position;
    for (uint64_t rank = 0; rank < shape.ranks; ++rank) {
      Plan plan = Plan::Start(shape, at, reply.records.value_or(0), [&, next = 0]() mutable {
                    return reply.tasks.at(next++);
                  }).value();
      for (uint64_t step = 0; step < steps && !plan.done(); ++step) {
        batches.resize(std::max<size_t>(batches.size(), (step + 1) * shape.ranks));
        EXPECT_TRUE(plan.Step(rank,
                              [&](const Plan::Lane& lane) {
                                batches[step * shape.ranks + rank].push_back(
                                    RecordsIn(*lane.part)[lane.rest.begin - lane.part->position]);
                                return Status();
                              })
                        .ok());
      }
      position = plan.position();
    }
    at = Advance(at, position, {});
    return batches;
  }
};

TEST_F(Plans, GiveEachRecordOnceAcrossAnyResizeAndTheSameBatchesWithoutOne) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto any_shape = [&] {
      return PlanShape{1 + random() % 5, 1 + random() % 6, 1 + random() % 4, random() % 4 == 0};
    };
    Start(1 + random() % 12, {.order = {seed % 3 > 0, seed}});
    Checkpoint at = DecodeCheckpoint(Call(GetCheckpointRequest()).checkpoint).value();
    std::set<uint64_t> seen;
    do {
      const PlanShape shape = any_shape();
      Checkpoint unbroken = at;
      const auto expected = Follow(unbroken, shape, 1000);
      auto batches = Follow(at, shape, random() % 6);
      for (const auto& batch : batches) {
        for (const uint64_t record : batch) ASSERT_TRUE(seen.insert(record).second);
      }
      Checkpoint resumed = at;
      std::ranges::copy(Follow(resumed, shape, 1000), std::back_inserter(batches));
      ASSERT_EQ(batches, expected);
      ASSERT_EQ(resumed, unbroken);
      Call(ReportCheckpointRequest{"owner", kTrainDataset, EncodeCheckpoint(at)});
      ASSERT_EQ(Ledger().done, seen.size());
    } while (Ledger().todo > 0);
  }
}

TEST_F(Plans, DamageCountsOnceAndOnlyWhereItIsConsumed) {
  Start(3);
  const Checkpoint start = DecodeCheckpoint(Call(GetCheckpointRequest()).checkpoint).value();
  const Checkpoint at =
      Advance(start, {2, {{1, 6, 10}}},
              {{{0, 2, 5}}, {{0, 2, 5}}, {{0, 4, 7}}, {{1, 4, 8}}, {{1, 8, 9}}, {{2, 0, 5}}});
  EXPECT_THAT(at.skipped, ElementsAre(SkippedRun{{0, 2, 7}}, SkippedRun{{1, 4, 6}}));
}

}  // namespace
}  // namespace riomaster
