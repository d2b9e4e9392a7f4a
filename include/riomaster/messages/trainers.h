#pragma once

// Independent trainers' tasks, leases and heartbeats.

#include "riomaster/messages/common.h"

namespace riomaster {

// What a trainer says of itself.
struct TrainerProfile {
  uint64_t nodes = 1;  // With 0 it is no member, and never stands by.
  std::string host;
  std::string device;
  std::string framework;
  std::string model;
  uint64_t batch_size = 0;
  std::vector<std::string> local_paths;

  bool operator==(const TrainerProfile&) const = default;
};
BOOST_DESCRIBE_STRUCT(TrainerProfile, (),
                      (nodes, host, device, framework, model, batch_size, local_paths))

struct GetTaskReply {
  std::string state;
  uint64_t pass = 0;
  std::vector<Task> tasks;
  std::vector<std::string> stale;
  std::optional<uint64_t> skipped;
  std::optional<std::string> reason;
  std::optional<bool> failed;
  std::optional<uint64_t> rollbacks;     // In collective mode.
  std::optional<uint64_t> heartbeat_ms;  // If tails of these tasks may soon be wanted.
};
BOOST_DESCRIBE_STRUCT(GetTaskReply, (),
                      (state, pass, tasks, stale, skipped, reason, failed, rollbacks, heartbeat_ms))

struct GetTaskRequest {
  static constexpr std::string_view kMethod = "GetTask";
  using Reply = GetTaskReply;
  std::string trainer;
  std::string dataset = kTrainDataset;
  std::optional<uint64_t> pass;
  uint64_t max_tasks = 1;
  uint64_t wait_ms = 0;
  std::string request_id;
  std::vector<std::string> finished;
  bool span_per_chunk = false;
  std::string job_id;
  std::optional<TrainerProfile> profile;
  bool positions = false;  // The trainer will say what it has `reached` in these leases.
};
BOOST_DESCRIBE_STRUCT(GetTaskRequest, (),
                      (trainer, dataset, pass, max_tasks, wait_ms, request_id, finished,
                       span_per_chunk, job_id, profile, positions))

struct TaskFinishedRequest {
  static constexpr std::string_view kMethod = "TaskFinished";
  using Reply = EmptyReply;
  std::string lease;
  std::vector<SkipReport> skipped;
};
BOOST_DESCRIBE_STRUCT(TaskFinishedRequest, (), (lease, skipped))

struct TaskFailedRequest {
  static constexpr std::string_view kMethod = "TaskFailed";
  using Reply = EmptyReply;
  std::string lease;
  std::string reason;
  uint64_t consumed = 0;
  std::vector<SkipReport> skipped;
  std::optional<uint64_t> reached;
};
BOOST_DESCRIBE_STRUCT(TaskFailedRequest, (), (lease, reason, consumed, skipped, reached))

struct ReleaseTaskRequest {
  static constexpr std::string_view kMethod = "ReleaseTask";
  using Reply = EmptyReply;
  std::string lease;
  uint64_t consumed = 0;
  std::vector<SkipReport> skipped;
  std::optional<uint64_t> reached;
};
BOOST_DESCRIBE_STRUCT(ReleaseTaskRequest, (), (lease, consumed, skipped, reached))

struct LeaseProgress {
  std::string lease;
  uint64_t consumed = 0;
  std::vector<SkipReport> skipped;
  // How many of its records the trainer has begun. Unset while the lease is only fetched ahead.
  std::optional<uint64_t> reached;
};
BOOST_DESCRIBE_STRUCT(LeaseProgress, (), (lease, consumed, skipped, reached))

// All of a lease but its first `keep` records.
struct LeaseTail {
  std::string lease;
  uint64_t keep = 0;
};
BOOST_DESCRIBE_STRUCT(LeaseTail, (), (lease, keep))

struct HeartbeatReply {
  std::vector<std::string> stale;
  uint64_t heartbeat_ms = 0;
  std::optional<uint64_t> rank;  // Of a member.
  uint64_t members = 0;
  uint64_t membership_version = 0;
  uint64_t rollbacks = 0;
  std::optional<std::vector<LeaseTail>> wanted;  // By trainers that have no work.
};
BOOST_DESCRIBE_STRUCT(HeartbeatReply, (),
                      (stale, heartbeat_ms, rank, members, membership_version, rollbacks, wanted))

struct HeartbeatRequest {
  static constexpr std::string_view kMethod = "Heartbeat";
  using Reply = HeartbeatReply;
  std::string trainer;
  std::vector<LeaseProgress> progress;
  bool leaving = false;
  std::string job_id;
  std::optional<TrainerProfile> profile;
  bool retrying = false;  // It waits for a file, which is not its leases' fault.
  // What it hands back. A trainer that can do so always sets it, if only to an empty list.
  std::optional<std::vector<LeaseTail>> hand_back;
  std::optional<LoaderStats> stats;
};
BOOST_DESCRIBE_STRUCT(HeartbeatRequest, (),
                      (trainer, progress, leaving, job_id, profile, retrying, hand_back, stats))

}  // namespace riomaster
