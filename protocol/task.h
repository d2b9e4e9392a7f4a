#pragma once

#include "dataset/dataset.h"
#include "dataset/order.h"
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

}  // namespace riomaster
