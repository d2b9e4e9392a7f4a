#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recordio/row_reader.h"

namespace riomaster::python {

using Columns = std::optional<std::vector<std::string>>;

// Reads through riomaster._parquet, which is only imported for Parquet files.
std::shared_ptr<const recordio::RowReader> PyarrowRows(Columns columns, bool mixed = false);

}  // namespace riomaster::python
