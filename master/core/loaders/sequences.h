#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "master/core/ledger/state.h"
#include "order/sequence.h"

namespace riomaster {

// The last few sequences that loaders have asked about, for each dataset. Making one takes a look
// at every task, and all ranks ask about the same.
class Sequences {
 public:
  // The result lasts until the next call.
  const PassSequence& Of(const std::string& name, const std::shared_ptr<const Dataset>& data,
                         const Checkpoint& base) {
    constexpr size_t kMostKept = 4;
    std::deque<std::unique_ptr<PassSequence>>& kept = kept_[name];
    auto found = std::ranges::find_if(kept, [&](const auto& sequence) {
      return &sequence->data() == data.get() && sequence->base() == base;
    });
    auto sequence =
        found == kept.end() ? std::make_unique<PassSequence>(data, base) : std::move(*found);
    std::erase(kept, nullptr);
    if (kept.size() == kMostKept) kept.pop_front();
    return *kept.emplace_back(std::move(sequence));
  }
  void Forget(const std::string& name) { kept_.erase(name); }

 private:
  std::map<std::string, std::deque<std::unique_ptr<PassSequence>>> kept_;
};

}  // namespace riomaster
