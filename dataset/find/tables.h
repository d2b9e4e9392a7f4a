#pragma once

#include <string_view>
#include <vector>

#include "riomaster/interrupt.h"

namespace riomaster {

// Refuses Parquet files that lie in a Delta, Iceberg or Hudi table. Such a table keeps its deleted
// and replaced rows beside the live ones, and only its log tells them apart.
Status CheckNoTable(const std::vector<std::string_view>& paths, const Interrupted& interrupted);

}  // namespace riomaster
