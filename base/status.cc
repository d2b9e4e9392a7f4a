#include "riomaster/status.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace riomaster {

std::string Message(const Status& status) { return std::string(status.message()); }

Status WithContext(std::string_view context, const Status& status) {
  if (status.ok()) return status;
  Status result(status.code(), fmt::format("{}: {}", context, Message(status)));
  status.ForEachPayload([&](auto key, const auto& value) { result.SetPayload(key, value); });
  return result;
}

Status ErrnoError(absl::StatusCode code, std::string_view context) {
  const int cause = errno;
  return {code, fmt::format("{}: {}", context, std::generic_category().message(cause))};
}

void InvariantFailed(const char* file, int line, const char* condition) {
  fmt::print(stderr, "{}:{}: internal error: {} does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace riomaster
