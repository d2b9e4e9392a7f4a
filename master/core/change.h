#pragma once

// The records by which the state changes, live and in replay alike. They hold decisions, not
// requests. They are stored, so base/codec.h says how they may grow.

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/codec.h"
#include "master/dataset/dataset.h"
#include "master/protocol/checkpoint.h"

namespace riomaster {

using LeaseId = uint64_t;

// What has gone wrong with some positions in this pass.
struct Tries {
  uint64_t failures = 0;  // Timeouts too.
  uint64_t losses = 0;    // Trainers that went silent.
  std::string failed_by;  // The trainer of the last failure.
  bool operator==(const Tries&) const = default;
};
BOOST_DESCRIBE_STRUCT(Tries, (), (failures, losses, failed_by))

// Positions that are neither done nor skipped.
struct Part {
  TaskRun run;
  Tries tries;
};
BOOST_DESCRIBE_STRUCT(Part, (), (run, tries))

// A pass with nothing leased.
struct PassImage {
  Order order;
  uint64_t number = 0;
  std::vector<Run> started;
  uint64_t started_records = 0;
  std::vector<Part> remaining;
  std::vector<SkippedRun> skipped;
};
BOOST_DESCRIBE_STRUCT(PassImage, (), (order, number, started, started_records, remaining, skipped))

// A finished pass in which something was skipped.
struct PastPass {
  Order order;
  uint64_t number = 0;
  uint64_t skipped = 0;
  uint64_t lost = 0;
  std::vector<SkippedRun> runs;
};
BOOST_DESCRIBE_STRUCT(PastPass, (), (order, number, skipped, lost, runs))

// What a dataset keeps from pass to pass.
struct Standing {
  std::string owner;                  // The trainer of an exclusive Restore.
  bool shared_progress = false;       // Whether others than an owner have consumed records.
  std::vector<std::string> restores;  // The latest requests, to know a repeat.
  std::vector<PastPass> past;
  uint64_t lost_before_past = 0;
};
BOOST_DESCRIBE_STRUCT(Standing, (), (owner, shared_progress, restores, past, lost_before_past))

struct DatasetAdded {
  std::string name;
  DatasetIdentity identity;
  Order order;
  std::vector<std::string> files;  // Empty if a flag defines the dataset.
  // Not stored: whoever replays the record indexes the files again and fills this in.
  std::shared_ptr<const Dataset> data;
};
BOOST_DESCRIBE_STRUCT(DatasetAdded, (), (name, identity, order, files))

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
  Standing standing;
};
BOOST_DESCRIBE_STRUCT(Restored, (), (dataset, pass, standing))

struct Leased {
  LeaseId lease = 0;
  std::string dataset;
  Part part;
  std::string trainer;
  std::string request_id;
};
BOOST_DESCRIBE_STRUCT(Leased, (), (lease, dataset, part, trainer, request_id))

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
};
BOOST_DESCRIBE_STRUCT(Returned, (), (lease, tries))

struct TrainerProfile {
  bool heartbeats = false;
  std::string ousted_from;  // The dataset that an exclusive Restore took from it.
  bool operator==(const TrainerProfile&) const = default;
};
BOOST_DESCRIBE_STRUCT(TrainerProfile, (), (heartbeats, ousted_from))

struct TrainerUpdated {
  std::string name;
  TrainerProfile profile;
};
BOOST_DESCRIBE_STRUCT(TrainerUpdated, (), (name, profile))

struct TrainerLeft {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(TrainerLeft, (), (name))

using Change = std::variant<DatasetAdded, DatasetDropped, NextPassOpened, Restored, Leased,
                            Progressed, Skipped, Finished, Returned, TrainerUpdated, TrainerLeft>;

}  // namespace riomaster
