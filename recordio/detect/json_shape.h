#pragma once

// Tells JSON Lines from other text, by the first lines.

#include <cstdint>
#include <string_view>
#include <utility>

namespace riomaster::recordio {

inline constexpr std::string_view kCrLines =
    "text whose lines end with CR alone: save it with LF or CRLF";
bool EndsLinesWithCr(std::string_view text);

// Follows the brackets and quotes of JSON, which may come in pieces.
class JsonNesting {
 public:
  JsonNesting& Add(std::string_view text) {
    for (const char c : text) Add(c);
    return *this;
  }
  // Returns whether it closes the outermost object or array.
  bool Add(char c) {
    if (std::exchange(escaped_, false)) return false;
    escaped_ = quoted_ && c == '\\';
    if (c == '"') quoted_ = !quoted_;
    if (!quoted_ && (c == '{' || c == '[')) ++depth_;
    return !quoted_ && (c == '}' || c == ']') && --depth_ == 0;
  }
  bool open() const { return quoted_ || depth_ > 0; }

 private:
  int64_t depth_ = 0;
  bool quoted_ = false;
  bool escaped_ = false;
};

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
