#include "loader/schedule/mix_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "order/mix_rule.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

constexpr size_t kMaxSources = 1024;

}  // namespace

StatusOr<std::vector<MixPart>> Apportion(std::vector<MixPart> parts) {
  if (parts.empty() || parts.size() > kMaxSources) {
    return absl::InvalidArgumentError(
        fmt::format("weights must name from 1 to {} sources, not {}", kMaxSources, parts.size()));
  }
  std::ranges::sort(parts, {}, &MixPart::name);
  std::vector<double> weights;
  for (const MixPart& part : parts) {
    if (!std::isfinite(part.weight) || part.weight < 0) {
      return absl::InvalidArgumentError(
          fmt::format("the weight of source {} must be a finite number of at least 0, not {}",
                      Printable(part.name), part.weight));
    }
    RIO_RETURN_IF_ERROR(
        WithContext("source " + Printable(part.name), recordio::CheckFormatOption(part.format)));
    weights.push_back(part.weight);
  }
  if (std::ranges::max(weights) == 0)
    return absl::InvalidArgumentError("all weights are zero: at least one must be above 0");
  const std::vector<Run> arcs = ArcsOf(weights);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (weights[i] > 0 && arcs[i].size() == 0) {
      return absl::InvalidArgumentError(
          fmt::format("the weight of source {} is below 2^-32 of the sum: raise it, or give 0",
                      Printable(parts[i].name)));
    }
    parts[i].arc = arcs[i];
    parts[i].weight = static_cast<double>(arcs[i].size()) / kCircle;
  }
  return parts;
}

}  // namespace riomaster
