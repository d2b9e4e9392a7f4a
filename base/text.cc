#include "base/text.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <boost/locale/utf.hpp>

namespace riomaster {
namespace {

namespace utf = boost::locale::utf;

// Consumes one character. The result is above 0x10ffff where the bytes are not UTF-8.
utf::code_point NextCharacter(const char*& at, const char* end) {
  return utf::utf_traits<char>::decode(at, end);
}

}  // namespace

bool IsUtf8(std::string_view text) {
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    if (!utf::is_valid_codepoint(NextCharacter(at, end))) return false;
  }
  return true;
}

std::string Printable(std::string_view text) {
  std::string out;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char* start = at;
    const utf::code_point c = NextCharacter(at, end);
    if (utf::is_valid_codepoint(c) && c >= 0x20 && (c < 0x7f || c > 0x9f)) {
      out.append(start, at);
    } else {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(*start));
      at = start + 1;
    }
  }
  return out;
}

std::string_view Shorten(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && utf::utf_traits<char>::is_trail(text[max_bytes])) --max_bytes;
  return text.substr(0, max_bytes);
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t begin = text.find_first_not_of(kSpace);
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(kSpace) + 1 - begin);
}

std::vector<std::string> SplitList(std::string_view text, char separator) {
  std::vector<std::string> pieces =
      absl::StrSplit(std::string(text), separator, absl::SkipWhitespace());
  for (std::string& piece : pieces) piece = std::string(Trim(piece));
  return pieces;
}

}  // namespace riomaster
