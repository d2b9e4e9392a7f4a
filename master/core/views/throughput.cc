#include "master/core/views/throughput.h"

#include <algorithm>

namespace riomaster {
namespace {

constexpr size_t kSecondsKept = 300;

}  // namespace

void Throughput::Sample(const State& state, Time now) {
  if (now - sampled_ < std::chrono::seconds(1)) return;
  sampled_ = std::max(sampled_ + std::chrono::seconds(1), now - std::chrono::seconds(1));
  std::erase_if(samples_, [&](const auto& entry) { return !state.FindDataset(entry.first); });
  for (const auto& [name, dataset] : state.datasets()) {
    std::deque<uint64_t>& samples = samples_[name];
    samples.push_back(dataset.consumed);
    if (samples.size() > kSecondsKept + 1) samples.pop_front();
  }
}

std::vector<uint64_t> Throughput::Of(const std::string& dataset) const {
  std::vector<uint64_t> seconds;
  const auto found = samples_.find(dataset);
  if (found == samples_.end()) return seconds;
  const std::deque<uint64_t>& samples = found->second;
  for (size_t i = 1; i < samples.size(); ++i)
    seconds.push_back(samples[i] - std::min(samples[i], samples[i - 1]));
  return seconds;
}

}  // namespace riomaster
