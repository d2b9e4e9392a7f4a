#pragma once

#include <memory>

#include "recordio/source.h"

namespace riomaster::recordio {

enum class Wrapper { kGzip, kZlib };

// The inflated bytes of a whole file of one or more compressed members, in bounded memory.
std::unique_ptr<Source> NewInflateSource(const File& file, Wrapper wrapper);

}  // namespace riomaster::recordio
