#include "protocol/token.h"

#include <algorithm>

#include "base/descriptor.h"
#include "base/text.h"

namespace riomaster {

StatusOr<std::string> ReadTokenFile(const std::string& path) {
  RIO_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 4096));
  const std::string_view token = Trim(WithoutByteOrderMark(text));
  if (token.empty()) return absl::InvalidArgumentError("the token file " + path + " is empty");
  if (!IsValidToken(token)) {
    return absl::InvalidArgumentError("the token file " + path +
                                      " must hold one line of printable ASCII");
  }
  return std::string(token);
}

bool IsValidToken(std::string_view token) {
  return std::ranges::all_of(token, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace riomaster
