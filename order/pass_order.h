#pragma once

#include <cstdint>
#include <optional>

#include "base/permutation.h"
#include "riomaster/checkpoint.h"

namespace riomaster {

// The order of one pass. A task's place in it is its slot.
class PassOrder {
 public:
  PassOrder(Order order, uint64_t pass, uint64_t tasks)
      : shuffle_(order.shuffle), key_(HashMix(order.seed, pass)), tasks_(key_, tasks) {}

  uint64_t TaskAt(uint64_t slot) const { return shuffle_ ? tasks_.At(slot) : slot; }
  uint64_t SlotOf(uint64_t task) const { return shuffle_ ? tasks_.IndexOf(task) : task; }

  // What shuffles a task's chunks and their records.
  std::optional<uint64_t> TaskKey(uint64_t task) const {
    return shuffle_ ? std::optional(HashMix(~key_, task)) : std::nullopt;
  }

 private:
  bool shuffle_;
  uint64_t key_;
  Permutation tasks_;
};

}  // namespace riomaster
