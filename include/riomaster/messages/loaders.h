#pragma once

// What a loader asks of its master, and tells it.

#include "riomaster/messages/checkpoints.h"

namespace riomaster {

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

}  // namespace riomaster
