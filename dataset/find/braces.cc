#include "dataset/find/braces.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace riomaster {
namespace {

// Calls `visit(index, character, depth)` for each unescaped character outside [...]. A brace has
// the depth of what is around it.
void ForEachSyntax(std::string_view text, const std::function<void(size_t, char, int)>& visit) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (const size_t close = text[i] == '[' ? text.find_first_of("]/", i + 2) : text.size();
               close < text.size() && text[close] == ']') {
      i = close;
    } else {
      if (text[i] == '}' && depth > 0) --depth;
      visit(i, text[i], depth);
      if (text[i] == '{') ++depth;
    }
  }
}

// The members of FIRST..LAST, or none if `text` is no range. A leading zero pads them all.
std::vector<std::string> MembersOfRange(const std::string& text) {
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return {};
  const std::string from = text.substr(0, dots);
  const std::string to = text.substr(dots + 2);
  int64_t first = 0;
  int64_t last = 0;
  if ((from + to).find_first_not_of("0123456789") != std::string::npos ||
      !absl::SimpleAtoi(from, &first) || !absl::SimpleAtoi(to, &last))
    return {};
  const auto is_padded = [](const std::string& end) { return end.size() > 1 && end[0] == '0'; };
  const size_t width = is_padded(from) || is_padded(to) ? std::max(from.size(), to.size()) : 1;
  const int64_t more = std::min<int64_t>(std::abs(last - first), kMaxAlternatives);
  std::vector<std::string> members;
  for (int64_t i = 0; i <= more; ++i)
    members.push_back(fmt::format("{:0{}}", std::min(first, last) + i, width));
  return members;
}

}  // namespace

std::vector<std::string> SplitAtCommas(std::string_view text) {
  std::vector<std::string> pieces;
  size_t begin = 0;
  ForEachSyntax(text, [&](size_t i, char c, int depth) {
    if (c != ',' || depth > 0) return;
    pieces.emplace_back(Trim(text.substr(begin, i - begin)));
    begin = i + 1;
  });
  pieces.emplace_back(Trim(text.substr(begin)));
  return pieces;
}

void ExpandBraces(const Alternative& from, std::vector<Alternative>& out) {
  const std::string& pattern = from.pattern;
  size_t open = pattern.size();
  size_t close = pattern.size();
  ForEachSyntax(pattern, [&](size_t i, char c, int depth) {
    if (depth > 0 || close < pattern.size()) return;
    if (c == '{') open = i;
    if (c == '}' && open < i) close = i;
  });
  if (close == pattern.size()) {
    out.push_back(from);
    return;
  }
  const std::string inside = pattern.substr(open + 1, close - open - 1);
  const std::vector<std::string> members = MembersOfRange(inside);
  for (const std::string& choice : members.empty() ? SplitAtCommas(inside) : members) {
    if (out.size() > kMaxAlternatives) return;
    ExpandBraces({pattern.substr(0, open) + choice + pattern.substr(close + 1),
                  from.required || !members.empty()},
                 out);
  }
}

}  // namespace riomaster
