#pragma once

// What `riomaster status` gathers from Status, GetJob and ListTrainers. Its JSON is public.

#include "riomaster/job_messages.h"

namespace riomaster {

struct JobReport {
  GetJobReply job;
  std::map<std::string, DatasetStatus> datasets;
  std::vector<TrainerInfo> trainers;
};
BOOST_DESCRIBE_STRUCT(JobReport, (), (job, datasets, trainers))

std::string ToJson(const JobReport& report);

}  // namespace riomaster
