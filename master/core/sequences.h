#pragma once

#include <algorithm>
#include <deque>
#include <memory>

#include "dataset/sequence.h"
#include "master/core/state.h"

namespace riomaster {

// The last few sequences that loaders have asked about. Making one takes a look at every task, and
// all ranks ask about the same.
class Sequences {
 public:
  // The result lasts until the next call.
  const PassSequence& Of(const DatasetState& dataset, const Checkpoint& base) {
    constexpr size_t kMostKept = 6;
    auto found = std::ranges::find_if(kept_, [&](const auto& kept) {
      return &kept->data() == &dataset.data() && kept->base() == base;
    });
    auto sequence = found == kept_.end()
                        ? std::make_unique<PassSequence>(dataset.definition.data, base)
                        : std::move(*found);
    std::erase(kept_, nullptr);
    if (kept_.size() == kMostKept) kept_.pop_front();
    return *kept_.emplace_back(std::move(sequence));
  }

 private:
  std::deque<std::unique_ptr<PassSequence>> kept_;
};

}  // namespace riomaster
