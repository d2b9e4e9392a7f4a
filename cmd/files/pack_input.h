#pragma once

// How `riomaster pack` cuts an input into records.

#include <functional>
#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster {

enum class InputFraming { kLines, kLengthPrefixed, kFiles };
StatusOr<InputFraming> ParseInputFraming(const std::string& text);

using RecordSink = std::function<Status(std::string_view)>;

// `path` may be a pipe, or - for stdin. Lines may be in gzip or zstd.
Status PackInput(const std::string& path, InputFraming framing, const RecordSink& write);

}  // namespace riomaster
