#pragma once

// Records as Python objects.

#include <string_view>

#include "python/native/binding.h"
#include "recordio/format.h"

namespace riomaster::python {

// A dict for a tar's sample and for a Parquet row, and otherwise bytes.
py::object RecordObject(recordio::Kind kind, std::string_view record);

}  // namespace riomaster::python
