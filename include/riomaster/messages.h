#pragma once

// The messages of docs/protocol.md. A field's name is its name in JSON, and a request names its
// method and its reply.

#include <boost/describe/class.hpp>
#include <boost/mp11/list.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "riomaster/span.h"

namespace riomaster {

namespace recordio {
BOOST_DESCRIBE_STRUCT(Span, (),
                      (path, format, variant, offset, length, chunks, records, first_record,
                       shuffle_key, version, streamed, etag, checksums))
}

inline constexpr const char* kTrainDataset = "train";
inline constexpr const char* kEvalDataset = "eval";

inline constexpr uint64_t kMaxJsonInteger = (uint64_t{1} << 53) - 1;
inline constexpr uint64_t kMaxWaitMs = 600000;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxReasonBytes = 1024;

struct EmptyReply {};
BOOST_DESCRIBE_STRUCT(EmptyReply, (), ())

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

struct Task {
  uint64_t id = 0;
  std::string lease;
  uint64_t attempt = 1;
  uint64_t timeout_ms = 0;
  uint64_t position = 0;
  uint64_t skip = 0;
  uint64_t records = 0;
  std::vector<recordio::Span> spans;
  std::optional<bool> careful;  // Set if `reached` should be reported before each record.
  bool operator==(const Task&) const = default;
};
BOOST_DESCRIBE_STRUCT(Task, (),
                      (id, lease, attempt, timeout_ms, position, skip, records, spans, careful))

// The values of GetTaskReply::state.
inline constexpr std::string_view kStateOk = "ok";
inline constexpr std::string_view kStateWait = "wait";
inline constexpr std::string_view kStatePassDone = "pass_done";
inline constexpr std::string_view kStateStopped = "stopped";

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

struct SkipReport {
  uint64_t position = 0;
  uint64_t records = 0;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(SkipReport, (), (position, records, reason))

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

// How a rank of a loader is doing. The counts are since the loader was made.
struct LoaderStats {
  std::string name;     // Of this process.
  std::string dataset;  // Of a mix, the first by name.
  std::string host;
  std::optional<uint64_t> rank;  // An independent trainer has none.
  uint64_t ranks = 0;
  double waiting = 0;  // The share of the last 10 s that its loop has waited for a batch.
  uint64_t waited_ms = 0;
  uint64_t bytes_read = 0;
  uint64_t retries = 0;
  uint64_t damaged = 0;  // Records.
  bool closed = false;   // This is its last report.
};
BOOST_DESCRIBE_STRUCT(LoaderStats, (),
                      (name, dataset, host, rank, ranks, waiting, waited_ms, bytes_read, retries,
                       damaged, closed))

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

struct GetCheckpointReply {
  std::string checkpoint;
};
BOOST_DESCRIBE_STRUCT(GetCheckpointReply, (), (checkpoint))

struct GetCheckpointRequest {
  static constexpr std::string_view kMethod = "GetCheckpoint";
  using Reply = GetCheckpointReply;
  std::string dataset = kTrainDataset;
};
BOOST_DESCRIBE_STRUCT(GetCheckpointRequest, (), (dataset))

struct RestoreReply {
  uint64_t pass = 0;
};
BOOST_DESCRIBE_STRUCT(RestoreReply, (), (pass))

struct RestoreRequest {
  static constexpr std::string_view kMethod = "Restore";
  using Reply = RestoreReply;
  std::string dataset = kTrainDataset;
  std::optional<std::string> checkpoint;
  std::string trainer;
  std::string request_id;
  bool exclusive = false;
  bool unless_shared = false;
  std::string job_id;
};
BOOST_DESCRIBE_STRUCT(RestoreRequest, (),
                      (dataset, checkpoint, trainer, request_id, exclusive, unless_shared, job_id))

struct GetPlanReply {
  std::string state;
  std::optional<std::string> reason;
  bool owned = false;
  std::string checkpoint;                  // The start of pass 0.
  std::optional<bool> grows;               // Set if it does.
  std::optional<std::string> max_skipped;  // The master's flag.
};
BOOST_DESCRIBE_STRUCT(GetPlanReply, (), (state, reason, owned, checkpoint, grows, max_skipped))

struct GetPlanRequest {
  static constexpr std::string_view kMethod = "GetPlan";
  using Reply = GetPlanReply;

  std::string trainer;
  std::string dataset = kTrainDataset;
  std::string job_id;
  std::optional<LoaderStats> stats;  // Of the rank that asks.
};
BOOST_DESCRIBE_STRUCT(GetPlanRequest, (), (trainer, dataset, job_id, stats))

// Places in the sequence of records that a checkpoint leaves of its pass.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;
};
BOOST_DESCRIBE_STRUCT(Range, (), (begin, end))

struct LocateRecordsReply {
  std::string state;
  std::optional<std::string> reason;
  uint64_t records = 0;     // In the whole sequence.
  std::vector<Task> tasks;  // Their records are those of the ranges, or the first so many.
};
BOOST_DESCRIBE_STRUCT(LocateRecordsReply, (), (state, reason, records, tasks))

struct LocateRecordsRequest {
  static constexpr std::string_view kMethod = "LocateRecords";
  using Reply = LocateRecordsReply;

  std::string trainer;
  std::string dataset = kTrainDataset;
  std::optional<std::string> checkpoint;
  std::vector<Range> ranges;
  bool read_only = false;  // It is answered even if the job waits or is over.
  std::string job_id;
};
BOOST_DESCRIBE_STRUCT(LocateRecordsRequest, (),
                      (trainer, dataset, checkpoint, ranges, read_only, job_id))

// The reply is the start of pass 0, on the files that a pass should take now.
struct ChooseFilesRequest {
  static constexpr std::string_view kMethod = "ChooseFiles";
  using Reply = GetCheckpointReply;

  std::string dataset = kTrainDataset;
  // Ranks that give the same key get the same files, until all are done with them.
  std::string key;
  std::string job_id;
  std::string trainer;
  uint64_t rank = 0;
  uint64_t ranks = 1;
  // If set, the rank is done with the files: it has read their pass, or else has left it early.
  std::optional<bool> finished;
};
BOOST_DESCRIBE_STRUCT(ChooseFilesRequest, (),
                      (dataset, key, job_id, trainer, rank, ranks, finished))

// A dataset's part in a mix.
struct MixShare {
  double weight = 0;     // Of 1 for the whole mix.
  uint64_t records = 0;  // Drawn in all passes.
  bool operator==(const MixShare&) const = default;
};
BOOST_DESCRIBE_STRUCT(MixShare, (), (weight, records))

struct ReportPositionRequest {
  static constexpr std::string_view kMethod = "ReportPosition";
  using Reply = EmptyReply;

  std::string trainer;
  std::string dataset = kTrainDataset;
  std::string checkpoint;  // A loader's state.
  uint64_t rewinds = 0;    // Another number says that it does not follow from the last report.
  bool drop_rest = false;
  // With these it is an exclusive Restore too.
  bool claim = false;
  bool unless_shared = false;
  std::string request_id;
  std::string job_id;
  // With this, `checkpoint` only says how far the pass is, and not which records are consumed.
  std::optional<MixShare> mix;
};
BOOST_DESCRIBE_STRUCT(ReportPositionRequest, (),
                      (trainer, dataset, checkpoint, rewinds, drop_rest, claim, unless_shared,
                       request_id, job_id, mix))

struct TaskDamage {
  uint64_t id = 0;
  uint64_t position = 0;
  uint64_t records = 0;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(TaskDamage, (), (id, position, records, reason))

struct ReportDamageRequest {
  static constexpr std::string_view kMethod = "ReportDamage";
  using Reply = EmptyReply;

  std::string trainer;  // The owner's name, if this rank knows it.
  std::string dataset = kTrainDataset;
  uint64_t pass = 0;
  std::vector<TaskDamage> skipped;
  std::string job_id;
  std::optional<std::string> checkpoint;  // Any on that pass's files, since they may grow.
};
BOOST_DESCRIBE_STRUCT(ReportDamageRequest, (),
                      (trainer, dataset, pass, skipped, job_id, checkpoint))

// The values of CheckChunkReply::verdict.
inline constexpr std::string_view kChunkIntact = "intact";
inline constexpr std::string_view kChunkDamaged = "damaged";
inline constexpr std::string_view kChunkMissing = "missing";
inline constexpr std::string_view kChunkReplaced = "replaced";
inline constexpr std::string_view kChunkUnknown = "unknown";

struct CheckChunkReply {
  std::string verdict;
  std::vector<SkipReport> lost;  // Positions count from the chunk's start, in file order.
  // If damage has changed the file's version, the one that it has now.
  std::optional<std::string> version;
  // If the file has been written since it was indexed, something that each write changes.
  std::optional<std::string> changed;
  // Of a Parquet chunk, which the master cannot decode. A reader that has the same bytes can tell.
  std::optional<uint64_t> checksum;
};
BOOST_DESCRIBE_STRUCT(CheckChunkReply, (), (verdict, lost, version, changed, checksum))

struct CheckChunkRequest {
  static constexpr std::string_view kMethod = "CheckChunk";
  using Reply = CheckChunkReply;
  std::string dataset = kTrainDataset;
  std::string path;
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(CheckChunkRequest, (), (dataset, path, offset))

struct SkippedRecords {
  uint64_t pass = 0;
  uint64_t id = 0;
  uint64_t position = 0;
  std::string path;
  uint64_t offset = 0;
  uint64_t records = 0;
  // Their places in the file: a run, or a list where they are part of a shuffled chunk.
  std::optional<uint64_t> first_record;
  std::optional<std::vector<uint64_t>> indices;
  std::string cause;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(SkippedRecords, (),
                      (pass, id, position, path, offset, records, first_record, indices, cause,
                       reason))

struct ListSkippedReply {
  std::vector<SkippedRecords> skipped;
  std::optional<uint64_t> next;
};
BOOST_DESCRIBE_STRUCT(ListSkippedReply, (), (skipped, next))

struct ListSkippedRequest {
  static constexpr std::string_view kMethod = "ListSkipped";
  using Reply = ListSkippedReply;
  std::string dataset = kTrainDataset;
  std::optional<uint64_t> pass;
  uint64_t start = 0;
};
BOOST_DESCRIBE_STRUCT(ListSkippedRequest, (), (dataset, pass, start))

struct TaskCounts {
  uint64_t total = 0, todo = 0, pending = 0, done = 0, failed = 0;
  bool operator==(const TaskCounts&) const = default;
};
BOOST_DESCRIBE_STRUCT(TaskCounts, (), (total, todo, pending, done, failed))

struct RecordCounts {
  uint64_t total = 0, todo = 0, pending = 0, done = 0, skipped = 0;
  bool operator==(const RecordCounts&) const = default;
};
BOOST_DESCRIBE_STRUCT(RecordCounts, (), (total, todo, pending, done, skipped))

struct DatasetStatus {
  uint64_t pass = 0;
  uint64_t files = 0;
  uint64_t chunks = 0;
  TaskCounts tasks;
  RecordCounts records;
  uint64_t lost_records = 0;  // Skipped in any pass, and not on purpose.
  bool shuffle = false;
  uint64_t seed = 0;
  std::optional<std::string> owner;
  std::vector<std::string> bad_files;
  // Of the files that were left out, those that hold data, and their size.
  uint64_t lost_files = 0;
  uint64_t lost_bytes = 0;
  std::optional<MixShare> mix;
};
BOOST_DESCRIBE_STRUCT(DatasetStatus, (),
                      (pass, files, chunks, tasks, records, lost_records, shuffle, seed, owner,
                       bad_files, lost_files, lost_bytes, mix))

struct StatusReply {
  std::map<std::string, DatasetStatus> datasets;
  uint64_t trainers = 0;
  uint64_t waiting = 0;
  std::optional<std::string> stopped;
};
BOOST_DESCRIBE_STRUCT(StatusReply, (), (datasets, trainers, waiting, stopped))

struct StatusRequest {
  static constexpr std::string_view kMethod = "Status";
  using Reply = StatusReply;
};
BOOST_DESCRIBE_STRUCT(StatusRequest, (), ())

// In JSON, an array of strings or just one.
struct StringList : std::vector<std::string> {
  using vector::vector;
};

struct SetDatasetRequest {
  static constexpr std::string_view kMethod = "SetDataset";
  using Reply = DatasetStatus;
  std::string name;
  StringList globs;
  std::string format;  // In place of --format.
};
BOOST_DESCRIBE_STRUCT(SetDatasetRequest, (), (name, globs, format))

struct DropDatasetReply {
  bool dropped = false;
};
BOOST_DESCRIBE_STRUCT(DropDatasetReply, (), (dropped))

struct DropDatasetRequest {
  static constexpr std::string_view kMethod = "DropDataset";
  using Reply = DropDatasetReply;
  std::string name;
};
BOOST_DESCRIBE_STRUCT(DropDatasetRequest, (), (name))

struct ErrorDetail {
  std::string code;
  std::string message;
  std::optional<std::string> leader;  // From a master that stands by.
};
BOOST_DESCRIBE_STRUCT(ErrorDetail, (), (code, message, leader))

struct ErrorReply {
  ErrorDetail error;
};
BOOST_DESCRIBE_STRUCT(ErrorReply, (), (error))

}  // namespace riomaster
