#pragma once

#include <map>
#include <memory>
#include <string>

#include "loader/view/view.h"
#include "python/native/binding.h"

namespace riomaster::python {

// `measure` takes a source's name and its records. It gives the descriptor of their numbers, the
// encoded groups, and a digest.
std::shared_ptr<Measurer> MeasurerOf(std::map<std::string, ViewRule> rules, py::object measure);

}  // namespace riomaster::python
