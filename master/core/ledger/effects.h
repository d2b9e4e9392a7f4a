#pragma once

#include <optional>
#include <string>
#include <vector>

#include "riomaster/job_messages.h"
#include "riomaster/status.h"

namespace riomaster {

using PollId = uint64_t;

struct Answer {
  PollId poll;
  StatusOr<GetTaskReply> reply;
};

struct JobAnswer {
  std::vector<PollId> polls;
  GetJobReply reply;
};

// A look at the files of a dataset that grows.
struct ListingWanted {
  std::string dataset;
  std::vector<std::string> globs;  // None if a flag defines it.
  // If set, polls wait for the pass after the one with this DatasetState::generation.
  std::optional<uint64_t> after_generation;
};

// All that the core wants done. The changes must be durable before any answer leaves.
struct Effects {
  std::string changes;  // Encoded, to be appended to the log.
  // The set of datasets or of their files has changed, so a snapshot must replace the log. A replay
  // then only meets datasets that still exist.
  bool needs_snapshot = false;
  std::vector<Answer> answers;
  std::vector<JobAnswer> job_answers;
  std::vector<std::string> warnings;
  std::vector<ListingWanted> listings;
};

}  // namespace riomaster
