#pragma once

#include <string>

#include "protocol/job_report.h"

namespace riomaster {

// The report as a terminal shows it. Trainers in trouble come first, and a long list is cut.
std::string StatusText(const JobReport& report);

}  // namespace riomaster
