#pragma once

// A loader reports four times a second, so the log gets only what each report changes.

#include <string>

#include "master/core/change.h"

namespace riomaster {

// Both images are of one pass, with their runs sorted.
Advanced DifferenceOf(const std::string& dataset, const PassImage& from, const PassImage& to);
PassImage ImageAfter(const PassImage& from, const Advanced& change);

}  // namespace riomaster
