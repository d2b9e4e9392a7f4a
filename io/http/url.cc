#include "io/http/url.h"

#include <fmt/format.h>

#include <regex>

#include "base/text.h"

namespace riomaster {

StatusOr<Url> Url::Parse(std::string_view text, std::string_view default_port) {
  static const std::regex pattern(
      R"((http(s?)://)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?/*)", std::regex::icase);
  const std::string url(Shorten(Trim(text), 300));
  std::smatch match;
  if (!std::regex_match(url, match, pattern) || (match[5].matched && std::stoi(match[5]) > 65535)) {
    return absl::InvalidArgumentError(
        fmt::format("\"{}\" is not an address such as http://127.0.0.1:{}", url, default_port));
  }
  const bool tls = match[2].length() > 0;
  if (match[1].matched) default_port = tls ? "443" : "80";
  return Url{tls, match[3].matched ? match[3] : match[4],
             match[5].matched ? match[5] : std::string(default_port)};
}

StatusOr<std::vector<Url>> Url::ParseList(std::string_view text, std::string_view default_port) {
  if (text.find('@') != std::string_view::npos) {  // The message must not repeat a password.
    return absl::InvalidArgumentError("an address must not hold a user or password");
  }
  std::vector<Url> urls;
  for (const std::string& piece : SplitList(text)) {
    RIO_ASSIGN_OR_RETURN(urls.emplace_back(), Parse(piece, default_port));
  }
  if (urls.empty()) return absl::InvalidArgumentError("no address is given");
  return urls;
}

}  // namespace riomaster
