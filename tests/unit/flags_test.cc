#include "cmd/flags.h"

#include "tests/support/testing.h"

namespace riomaster {
namespace {

TEST(Flags, PeriodBelowAMillisecondIsNotZero) {
  std::chrono::nanoseconds fine{};
  std::chrono::milliseconds coarse{};
  ASSERT_OK(Period(fine, /*allow_zero=*/true)("250us"));
  ASSERT_OK(Period(coarse, /*allow_zero=*/true)("250us"));
  EXPECT_EQ(fine.count(), 250000);
  EXPECT_EQ(coarse.count(), 1);
}

}  // namespace
}  // namespace riomaster
