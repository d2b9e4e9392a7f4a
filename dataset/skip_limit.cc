#include "riomaster/skip_limit.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

namespace riomaster {

StatusOr<SkipLimit> SkipLimit::Parse(const std::string& text) {
  double share = 0;
  if (text.ends_with('%') && absl::SimpleAtod(text.substr(0, text.size() - 1), &share) &&
      share >= 0 && share <= 100) {
    return SkipLimit{share, true};
  }
  uint64_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count < uint64_t{1} << 53)
    return SkipLimit{static_cast<double>(count), false};
  return absl::InvalidArgumentError("expected a number of records, or a percentage such as 0.5%");
}

std::string SkipLimit::text() const { return fmt::format("{}{}", amount, percent ? "%" : ""); }

}  // namespace riomaster
