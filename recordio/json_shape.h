#pragma once

// Tells JSON Lines from other text, by the first lines.

#include <string_view>

namespace riomaster::recordio {

inline constexpr std::string_view kCrLines =
    "text whose lines end with CR alone: save it with LF or CRLF";
bool EndsLinesWithCr(std::string_view text);

// Where the object or array that `text` starts with is closed, or npos if it is not.
size_t EndOfFirstValue(std::string_view text);

struct JsonShape {
  bool is_lines = false;
  std::string_view near_miss;  // What it is instead, and what to do.
};

// `text` is the trimmed start of a file, or all of it if `whole`. `asked` says that the user has
// named the format.
JsonShape ShapeOf(std::string_view text, bool whole, std::string_view path, bool asked);

}  // namespace riomaster::recordio
