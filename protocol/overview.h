#pragma once

// What the status page shows. Its size is bounded whatever the job's. It is no public API: the page
// and the master that serves it always agree.

#include "riomaster/job_messages.h"

namespace riomaster {

struct DatasetOverview {
  std::string name;
  DatasetStatus status;
  uint64_t tasks_per_cell = 1;
  std::vector<TaskCounts> cells;
  std::vector<uint64_t> throughput;  // Records in each of the last seconds.
  std::vector<SkippedRecords> skipped;
};
BOOST_DESCRIBE_STRUCT(DatasetOverview, (),
                      (name, status, tasks_per_cell, cells, throughput, skipped))

struct MixedDataset {
  std::string name;
  std::string owner;
  MixShare mix;
  double share = 0;  // Of the records that the owner has drawn.
  double passes = 0;
};
BOOST_DESCRIBE_STRUCT(MixedDataset, (), (name, owner, mix, share, passes))

struct Overview {
  GetJobReply job;
  std::vector<DatasetOverview> datasets;
  uint64_t dataset_count = 0;
  std::vector<TrainerInfo> trainers;
  uint64_t trainer_count = 0;
  std::vector<MixedDataset> mixed;
};
BOOST_DESCRIBE_STRUCT(Overview, (), (job, datasets, dataset_count, trainers, trainer_count, mixed))

std::string ToJson(const Overview& overview);

}  // namespace riomaster
