#pragma once

// What the status page shows.

#include "master/core/loader_board.h"
#include "master/core/membership.h"
#include "master/core/throughput.h"
#include "master/core/trainer_info.h"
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
