#pragma once

// The records by which the state changes, live and in replay alike. They hold decisions, not
// requests. They are stored, so base/codec.h says how they may grow.

#include <algorithm>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/codec.h"
#include "dataset/dataset.h"
#include "dataset/growth/takers.h"
#include "order/loader_state.h"
#include "riomaster/checkpoint.h"
#include "riomaster/job_messages.h"

namespace riomaster {

using LeaseId = uint64_t;

// What has gone wrong with some positions in this pass.
struct Tries {
  uint64_t failures = 0;  // Timeouts too.
  uint64_t losses = 0;    // Trainers that went silent.
  std::string failed_by;  // The trainer of the last failure.
  // The rest is for trainers that report positions (blame.h).
  uint64_t blamed = 0;    // Their failures, whether or not they count.
  uint64_t drops = 0;     // Trainers that left it in the middle of its first record.
  uint64_t narrowed = 0;  // How often a failure was traced to positions that include these.
  bool suspect = false;   // It is kept apart from ordinary work.
  bool hung = false;
  uint64_t strikes = 0;    // The failures that count.
  uint64_t failed_at = 0;  // WorkDone::records at the last.
  uint64_t not_before_ms = 0;
  bool operator==(const Tries&) const = default;
};
BOOST_DESCRIBE_STRUCT(Tries, (),
                      (failures, losses, failed_by, blamed, drops, narrowed, suspect, hung, strikes,
                       failed_at, not_before_ms))

// Positions that are neither done nor skipped.
struct Part {
  TaskRun run;
  Tries tries;
};
BOOST_DESCRIBE_STRUCT(Part, (), (run, tries))

// How far a loader has come from a pass's image. Written out as runs, that could be millions.
struct LoaderProgress {
  std::vector<Cut> cuts;
  uint64_t rewinds = 0;
  uint64_t consumed = 0;  // In the whole pass, damage included.
  uint64_t dropped = 0;
  uint64_t damaged = 0;       // As far as the loader's state knows.
  uint64_t never_listed = 0;  // Of those, what this master has missed.
  std::optional<MixShare> mix;
  std::optional<DatasetIdentity> items;  // If it counts those of a view, and not the records.
  std::optional<ChunkSizes> sizes;       // If they make its order another than that of the tasks.
  bool operator==(const LoaderProgress&) const = default;
};
BOOST_DESCRIBE_STRUCT(LoaderProgress, (),
                      (cuts, rewinds, consumed, dropped, damaged, never_listed, mix, items, sizes))

// A pass with nothing leased.
struct PassImage {
  Order order;
  uint64_t number = 0;
  std::vector<Run> started;
  uint64_t started_records = 0;
  std::vector<Part> remaining;
  std::vector<SkippedRun> skipped;
  std::optional<LoaderProgress> loader;
};
BOOST_DESCRIBE_STRUCT(PassImage, (),
                      (order, number, started, started_records, remaining, skipped, loader))

// A finished pass in which something was skipped.
struct PastPass {
  Order order;
  uint64_t number = 0;
  uint64_t skipped = 0;
  uint64_t lost = 0;
  std::vector<SkippedRun> runs;
  std::optional<DatasetIdentity> files;  // Unset if they are those that the dataset has now.
};
BOOST_DESCRIBE_STRUCT(PastPass, (), (order, number, skipped, lost, runs, files))

// The answer to a ChooseFiles, for the other ranks.
struct Choice {
  std::string key;
  DatasetIdentity files;
  Takers takers;  // By a hash of their trainers' names.
  uint64_t taken_ms = 0;
};
BOOST_DESCRIBE_STRUCT(Choice, (), (key, files, takers, taken_ms))

// A rank takes a choice, or is done with it. If `ranks` is set, it is the first of its job.
struct FilesChosen {
  std::string dataset;
  std::string key;
  DatasetIdentity files;
  uint64_t rank = 0;
  uint32_t taker = 0;
  std::optional<uint64_t> ranks;
};
BOOST_DESCRIBE_STRUCT(FilesChosen, (), (dataset, key, files, rank, taker, ranks))

// Only in snapshots.
struct ChoicesSet {
  std::string dataset;
  std::vector<Choice> choices;
};
BOOST_DESCRIBE_STRUCT(ChoicesSet, (), (dataset, choices))

// What a dataset keeps from pass to pass.
struct DatasetMeta {
  std::string owner;                  // The trainer of an exclusive Restore.
  bool shared_progress = false;       // Whether others than an owner have consumed records.
  std::vector<std::string> restores;  // The latest requests, to know a repeat.
  std::vector<PastPass> past;
  uint64_t lost_before_past = 0;
  std::vector<std::string> former_owners;  // The latest that a Restore has displaced.
  bool restored = false;                   // Whether there has been any Restore.
};
BOOST_DESCRIBE_STRUCT(DatasetMeta, (),
                      (owner, shared_progress, restores, past, lost_before_past, former_owners,
                       restored))

struct DatasetAdded {
  std::string name;
  DatasetIdentity identity;
  Order order;
  std::vector<std::string> files;       // Empty if a flag defines the dataset.
  std::vector<std::string> flag_files;  // If one does. Release 0.1 did not store them.
  std::vector<LeftOutFile> lost_files;
  std::string format;                // For indexing `files`.
  std::vector<uint64_t> stamps;      // As StampsOf() gave them.
  std::vector<std::string> globs;    // Of its SetDataset.
  FileMarks marks;                   // Of `listed`.
  std::string asked_format;          // By its SetDataset.
  std::vector<uint64_t> task_sizes;  // If it grows, so that the log can be replayed without files.
  // Not stored: whoever replays the record indexes the files again and fills these in.
  std::shared_ptr<const Dataset> data;
  std::shared_ptr<const Dataset> listed;  // If it grows: what the globs have matched last.

  void SetFiles(std::shared_ptr<const Dataset> files_now, bool from_flag) {
    data = std::move(files_now);
    identity = IdentityOf(*data);
    (from_flag ? flag_files : files) = PathsOf(*data);
    lost_files = LostFilesOf(*data);
    format = FormatOptionOf(*data);
    stamps = StampsOf(*data);
    task_sizes = listed ? TaskSizesOf(*data) : std::vector<uint64_t>();
  }
};
BOOST_DESCRIBE_STRUCT(DatasetAdded, (),
                      (name, identity, order, files, flag_files, lost_files, format, stamps, globs,
                       marks, asked_format, task_sizes))

// With other `data`, the pass starts over. No log holds this record, since a snapshot follows it.
struct DatasetRedefined {
  DatasetAdded definition;
};
BOOST_DESCRIBE_STRUCT(DatasetRedefined, (), (definition))

struct DatasetDropped {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(DatasetDropped, (), (name))

// This and Restored void the dataset's leases.
struct NextPassOpened {
  std::string dataset;
};
BOOST_DESCRIBE_STRUCT(NextPassOpened, (), (dataset))

struct Restored {
  std::string dataset;
  PassImage pass;
  DatasetMeta meta;
};
BOOST_DESCRIBE_STRUCT(Restored, (), (dataset, pass, meta))

struct Leased {
  LeaseId lease = 0;
  std::string dataset;
  Part part;
  std::string trainer;
  std::string request_id;
  std::optional<bool> positions;  // Set if the trainer reports them.
};
BOOST_DESCRIBE_STRUCT(Leased, (), (lease, dataset, part, trainer, request_id, positions))

struct Progressed {
  LeaseId lease = 0;
  uint64_t consumed = 0;
};
BOOST_DESCRIBE_STRUCT(Progressed, (), (lease, consumed))

struct Skipped {
  std::string dataset;
  SkippedRun skipped;
};
BOOST_DESCRIBE_STRUCT(Skipped, (), (dataset, skipped))

struct Finished {
  LeaseId lease = 0;
};
BOOST_DESCRIBE_STRUCT(Finished, (), (lease))

// Ends a lease and queues what is left of it.
struct Returned {
  LeaseId lease = 0;
  Tries tries;
  bool failed = false;
  uint64_t silent_ms = 0;  // Since its trainer was last heard. That is no working time.
  // These two are not stored.
  bool stuck = false;       // Its trainer hangs in a record.
  std::string unexplained;  // A failure that no record is known to be the cause of.
};
BOOST_DESCRIBE_STRUCT(Returned, (), (lease, tries, failed, silent_ms))

// Gives some of the positions that a lease has just returned tries of their own.
struct Narrowed {
  std::string dataset;
  Part part;
};
BOOST_DESCRIBE_STRUCT(Narrowed, (), (dataset, part))

struct Registration {
  bool heartbeats = false;
  std::string evicted_from;  // The dataset that an exclusive Restore took from it.
  uint64_t joined = 0;       // Its place in the order of arrival.
  TrainerProfile profile;

  bool wants_seat() const { return profile.nodes > 0 && evicted_from.empty(); }
  bool operator==(const Registration&) const = default;
};
BOOST_DESCRIBE_STRUCT(Registration, (), (heartbeats, evicted_from, joined, profile))

struct TrainerUpdated {
  std::string name;
  Registration registration;
};
BOOST_DESCRIBE_STRUCT(TrainerUpdated, (), (name, registration))

struct TrainerLeft {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(TrainerLeft, (), (name))

// A trainer becomes the member with the next rank.
struct Seated {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(Seated, (), (name))

// The job's clock, which stands still while no master runs.
struct ClockSet {
  uint64_t ms = 0;
};
BOOST_DESCRIBE_STRUCT(ClockSet, (), (ms))

struct JobState {
  uint64_t version = 0;
  bool started = false;     // The fewest nodes that the job needs have been there.
  bool dispatched = false;  // Since the last Restore.
  bool restore_needed = false;
  uint64_t rollbacks = 0;
  std::string phase;
  std::string saver;
  uint64_t saver_until_ms = 0;
  // As GetJob last saw them, so that `version` moves when they do.
  bool working = false;
  bool stopped = false;

  bool operator==(const JobState&) const = default;
};
BOOST_DESCRIBE_STRUCT(JobState, (),
                      (version, started, dispatched, restore_needed, rollbacks, phase, saver,
                       saver_until_ms, working, stopped))

struct JobUpdated {
  JobState job;
  uint64_t membership_version = 0;
};
BOOST_DESCRIBE_STRUCT(JobUpdated, (), (job, membership_version))

struct ModelReported {
  Model model;
  bool best = false;
};
BOOST_DESCRIBE_STRUCT(ModelReported, (), (model, best))

// An owner has consumed records of the dataset's current pass without leases.
struct Credited {
  std::string trainer;
  std::string dataset;
  uint64_t records = 0;
};
BOOST_DESCRIBE_STRUCT(Credited, (), (trainer, dataset, records))

// Damage is found in records that an owner was credited with.
struct Debited {
  std::string trainer;
  std::string dataset;
  uint64_t pass = 0;
  uint64_t records = 0;
};
BOOST_DESCRIBE_STRUCT(Debited, (), (trainer, dataset, pass, records))

struct ResultRow {
  std::string trainer;
  std::string dataset;
  uint64_t pass = 0;
  std::string device;
  std::string framework;
  std::string model;
  uint64_t batch_size = 0;
  uint64_t records = 0;
  uint64_t failures = 0;
  uint64_t busy_ms = 0;
  uint64_t counted_until_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ResultRow, (),
                      (trainer, dataset, pass, device, framework, model, batch_size, records,
                       failures, busy_ms, counted_until_ms))

// Only in snapshots: the rows follow from the other changes.
struct ResultsSet {
  std::vector<ResultRow> rows;
};
BOOST_DESCRIBE_STRUCT(ResultsSet, (), (rows))

// What the whole job has done. As a record it is only in snapshots.
struct WorkDone {
  std::optional<uint64_t> began_ms;
  uint64_t until_ms = 0;
  uint64_t records = 0;
};
BOOST_DESCRIBE_STRUCT(WorkDone, (), (began_ms, until_ms, records))

// An owner has moved within the pass. It holds the difference between two images of that pass, and
// is only found in stored logs.
struct Advanced {
  std::string dataset;
  std::vector<Run> started;
  uint64_t started_records = 0;
  std::vector<uint64_t> steps;  // For each remaining part, how many of its positions have gone.
  std::vector<TaskRun> new_remaining;
  std::vector<TaskRun> withdrawn_skips;
  std::vector<SkippedRun> new_skips;
};
BOOST_DESCRIBE_STRUCT(Advanced, (),
                      (dataset, started, started_records, steps, new_remaining, withdrawn_skips,
                       new_skips))

struct LoaderMoved {
  std::string dataset;
  LoaderProgress progress;
};
BOOST_DESCRIBE_STRUCT(LoaderMoved, (), (dataset, progress))

// From a rank that was slower than the one that reports the position.
struct SkippedEarlier {
  std::string dataset;
  uint64_t pass = 0;
  SkippedRun skipped;
  std::optional<DatasetIdentity> files;  // As in PastPass.
};
BOOST_DESCRIBE_STRUCT(SkippedEarlier, (), (dataset, pass, skipped, files))

using Change = std::variant<DatasetAdded, DatasetDropped, NextPassOpened, Restored, Leased,
                            Progressed, Skipped, Finished, Returned, TrainerUpdated, TrainerLeft,
                            Seated, ClockSet, JobUpdated, ModelReported, Credited, ResultsSet,
                            Advanced, LoaderMoved, SkippedEarlier, DatasetRedefined, FilesChosen,
                            ChoicesSet, WorkDone, Narrowed, Debited>;

}  // namespace riomaster
