#include "recordio/detect/json_shape.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace riomaster::recordio {
namespace {

constexpr JsonShape kIsLines{true};
constexpr JsonShape kIsArray{false,
                             "a JSON array, not JSON Lines: `jq -c '.[]' < IN.json > OUT.jsonl` "
                             "puts each element on a line"};
constexpr JsonShape kIsPretty{
    false, "a pretty-printed JSON object, not JSON Lines: `jq -c .` puts each object on a line"};

constexpr JsonShape kIsWrappedArray{
    false,
    "a JSON array inside an object, not JSON Lines: `jq -c '.KEY[]'` puts each element on a line"};

bool IsNamedJsonLines(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(std::array{".jsonl", ".ndjson", ".ldjson"}, [&](const char* part) {
    return name.find(part) != std::string_view::npos;
  });
}

// Whether the line closes all that it opens, and has nothing after that.
bool IsBalanced(std::string_view line) { return EndOfFirstValue(line) == line.size(); }

bool IsScalar(std::string_view line) {
  return (line.starts_with('"') && line.ends_with('"')) || line == "null" || line == "true" ||
         line == "false" || line.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
}

bool StartsWithAny(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.find(text[0]) != std::string_view::npos;
}

}  // namespace

size_t EndOfFirstValue(std::string_view text) {
  JsonNesting nesting;
  for (size_t i = 0; i < text.size(); ++i) {
    if (nesting.Add(text[i])) return i + 1;
  }
  return std::string_view::npos;
}

bool EndsLinesWithCr(std::string_view text) {
  return text.find('\n') == std::string_view::npos && text.find('\r') != std::string_view::npos;
}

JsonShape ShapeOf(std::string_view text, bool whole, std::string_view path, bool asked) {
  const bool hinted = asked || IsNamedJsonLines(path);
  if (text.empty()) return {hinted};
  const size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = Trim(text.substr(0, end));
  const std::string_view rest = Trim(text.substr(end));
  const std::string_view inside = Trim(text.substr(1));
  const bool line_goes_on = !whole && end == text.size();

  if (text[0] == '{' && StartsWithAny(inside, "\"}")) {
    if (EndsLinesWithCr(text)) return {false, kCrLines};
    if (line_goes_on || IsBalanced(line)) return kIsLines;
    if (rest.empty()) return {hinted};
    // In {"data": [ the objects that follow are elements. Otherwise only the first line is bad.
    const bool opens_list =
        line.ends_with('[') || Trim(rest.substr(0, rest.find('\n'))).ends_with("},");
    if (opens_list && rest[0] == '{') return kIsWrappedArray;
    return text.substr(end).starts_with("\n{") ? kIsLines : kIsPretty;
  }
  if (text[0] == '[' && (StartsWithAny(inside, "{[]\"-0123456789") || inside.starts_with("null") ||
                         inside.starts_with("true") || inside.starts_with("false"))) {
    if (IsBalanced(line) && !rest.empty()) return {hinted || rest[0] == '['};
    // One line with an array of objects is a whole dataset, whatever the file's name.
    const bool is_one_record = (line_goes_on || IsBalanced(line)) && hinted && inside[0] != '{';
    return is_one_record ? kIsLines : kIsArray;
  }
  // A server's error may have been saved under the file's name.
  if (text[0] == '<' || text[0] == '\0') return {};
  if (hinted && !asked && (text[0] == '#' || text.starts_with("//") || text.starts_with("```")))
    return {false,
            "text that starts with a comment or a code fence, which is no JSON: take it out"};
  return {asked || (hinted && (IsScalar(line) || text.find("\n{") != std::string_view::npos))};
}

}  // namespace riomaster::recordio
