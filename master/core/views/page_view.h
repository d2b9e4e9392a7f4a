#pragma once

// What the status page shows.

#include "master/core/loaders/loader_board.h"
#include "master/core/trainers/membership.h"
#include "master/core/trainers/trainer_info.h"
#include "master/core/views/throughput.h"
#include "protocol/overview.h"

namespace riomaster {

struct PageSources {
  const Journal& journal;
  const Membership& membership;
  TrainerSurvey survey;
  const Throughput& throughput;
  const LoaderBoard& loaders;
};

Overview OverviewOf(const PageSources& sources, const OverviewRequest& request);

}  // namespace riomaster
