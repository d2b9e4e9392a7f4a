#pragma once

#include <vector>

#include "order/sequence.h"
#include "riomaster/messages.h"

namespace riomaster {

// A request may ask for more, and gets this much.
inline constexpr uint64_t kMaxTasksPerReply = 4096;
inline constexpr uint64_t kMaxSpansPerReply = 16384;  // The task that crosses it is sent whole.

// Without a lease.
inline Task TaskOf(const Dataset& data, const PassOrder& order, const TaskRun& run,
                   bool span_per_chunk) {
  Location at = data.Locate(run.task, run.begin, run.end, order.TaskKey(run.task), span_per_chunk);
  return {.id = run.task,
          .position = run.begin,
          .skip = at.skip,
          .records = run.size(),
          .spans = std::move(at.spans)};
}

// The records of the ranges, in order, up to the limits of a reply. They must be in the sequence.
inline std::vector<Task> TasksOf(const PassSequence& sequence, const std::vector<Range>& ranges) {
  std::vector<Task> tasks;
  uint64_t spans = 0;
  for (auto [begin, end] : ranges) {
    for (; begin < end; begin += tasks.back().records) {
      if (tasks.size() == kMaxTasksPerReply || spans >= kMaxSpansPerReply) return tasks;
      tasks.push_back(TaskOf(sequence.data(), sequence.order(), sequence.FirstRunOf({begin, end}),
                             /*span_per_chunk=*/true));
      spans += tasks.back().spans.size();
    }
  }
  return tasks;
}

}  // namespace riomaster
