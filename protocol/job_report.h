#pragma once

// What `riomaster status` gathers from Status, GetJob and ListTrainers. Its JSON is public.

#include "riomaster/job_messages.h"

namespace riomaster {

struct JobReport {
  GetJobReply job;
  std::map<std::string, DatasetStatus> datasets;
  std::vector<TrainerInfo> trainers;  // Each name once.
  uint64_t losses = 0;
  std::vector<LoaderSummary> loaders;
};
BOOST_DESCRIBE_STRUCT(JobReport, (), (job, datasets, trainers, losses, loaders))

std::string ToJson(const JobReport& report);

}  // namespace riomaster
