#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "order/loader_state.h"
#include "order/pass_order.h"

namespace riomaster {

// Refuses a checkpoint of other files, or one whose runs do not fit their tasks.
Status CheckFits(const Checkpoint& checkpoint, const DatasetIdentity& identity, const Dataset& data,
                 const std::string& name, bool grows = false);

// The records that a checkpoint leaves of its pass, in order: its remaining runs, and then the
// tasks that it has not started. It takes 8 bytes for each of those.
class PassSequence {
 public:
  // `base` must fit `data`.
  PassSequence(std::shared_ptr<const Dataset> data, Checkpoint base);

  const Dataset& data() const { return *data_; }
  const Checkpoint& base() const { return base_; }
  const PassOrder& order() const { return order_; }
  uint64_t size() const { return starts_.back(); }

  // The run of one task with which a range begins. The range must not be empty.
  TaskRun FirstRunOf(Run range) const;
  // What the cuts leave, sorted, or nothing if that is more than `most` records.
  std::optional<std::vector<TaskRun>> RestAfter(const std::vector<Cut>& cuts, size_t most) const;
  // The same position as a checkpoint, if that keeps to its limits. Of `skipped`, which is sorted,
  // only the consumed positions count.
  StatusOr<Checkpoint> CheckpointAfter(const std::vector<Cut>& cuts,
                                       const std::vector<SkippedRun>& skipped) const;

 private:
  TaskRun Part(size_t index) const;
  size_t PartAt(uint64_t offset) const;

  std::shared_ptr<const Dataset> data_;
  Checkpoint base_;
  PassOrder order_;
  std::vector<Run> unstarted_;
  std::vector<uint64_t> first_part_;  // Of each run of `unstarted_`.
  std::vector<uint64_t> starts_{0};   // Of each part, and the end.
};

}  // namespace riomaster
