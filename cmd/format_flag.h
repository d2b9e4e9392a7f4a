#pragma once

#include "cmd/flags.h"
#include "recordio/detect/recognise.h"

namespace riomaster {

inline Flag FormatFlag(std::string& target) {
  return {
      "format", "NAME", "the files' format; needed for lines, tokens:N and tokens:N:TYPE",
      [&target](const std::string& text) { return recordio::CheckFormatOption(target = text); }};
}

}  // namespace riomaster
