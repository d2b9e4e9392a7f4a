#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "riomaster/dataset_identity.h"
#include "riomaster/status.h"

namespace riomaster {

struct Order {
  bool shuffle = false;
  uint64_t seed = 0;
  bool operator==(const Order&) const = default;
};
BOOST_DESCRIBE_STRUCT(Order, (), (shuffle, seed))

struct Run {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t size() const { return end - begin; }
  bool operator==(const Run&) const = default;
};
BOOST_DESCRIBE_STRUCT(Run, (), (begin, end))

// Positions of one task.
struct TaskRun {
  uint64_t task = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t size() const { return end - begin; }
  auto operator<=>(const TaskRun&) const = default;
};
BOOST_DESCRIBE_STRUCT(TaskRun, (), (task, begin, end))

enum class SkipCause { kDamaged, kFailed, kTimedOut, kTrainerLost, kDropped };
BOOST_DESCRIBE_ENUM(SkipCause, kDamaged, kFailed, kTimedOut, kTrainerLost, kDropped)

struct SkippedRun {
  TaskRun run;
  SkipCause cause = SkipCause::kDamaged;
  std::string reason;  // Empty in the master's checkpoints, which name no trainer.
  bool operator==(const SkippedRun&) const = default;
};
BOOST_DESCRIBE_STRUCT(SkippedRun, (), (run, cause, reason))

// Which records of a pass are consumed: those of the started tasks, apart from `remaining`.
struct Checkpoint {
  DatasetIdentity dataset;
  Order order;
  uint64_t pass = 0;
  std::vector<Run> started;  // Slots, ascending.
  std::vector<TaskRun> remaining;
  std::vector<SkippedRun> skipped;
  bool operator==(const Checkpoint&) const = default;
};
BOOST_DESCRIBE_STRUCT(Checkpoint, (), (dataset, order, pass, started, remaining, skipped))

// The slots of `runs` that are not in `others`. Both ascend, and so does the result.
std::vector<Run> Without(const std::vector<Run>& runs, const std::vector<Run>& others);

std::string EncodeCheckpoint(const Checkpoint& checkpoint);

// Refuses what is damaged or inconsistent in itself. Whether each run fits its task is left to
// whoever has the dataset.
StatusOr<Checkpoint> DecodeCheckpoint(std::string_view text);

}  // namespace riomaster
