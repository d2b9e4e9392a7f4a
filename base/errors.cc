#include "riomaster/errors.h"

#include <absl/strings/cord.h>
#include <fmt/format.h>

namespace riomaster {
namespace {

// The payload is the HTTP status's three digits and then the code.
constexpr const char* kPayload = "riomaster/error";

absl::StatusCode StatusCodeOf(int http_status) {
  switch (http_status) {
    case 401:
      return absl::StatusCode::kUnauthenticated;
    case 403:
      return absl::StatusCode::kPermissionDenied;
    case 404:
      return absl::StatusCode::kNotFound;
    case 409:
      return absl::StatusCode::kFailedPrecondition;
    default:
      return http_status >= 500 ? absl::StatusCode::kUnavailable
                                : absl::StatusCode::kInvalidArgument;
  }
}

}  // namespace

Status ErrorKind::operator()(std::string_view message) const {
  Status status(StatusCodeOf(http_status), std::string(message));
  const std::string payload = fmt::format("{:03}{}", http_status, code);
  status.SetPayload(kPayload, absl::Cord(payload));
  return status;
}

bool ErrorKind::Matches(const Status& status) const { return ErrorCodeOf(status) == code; }

std::string ErrorCodeOf(const Status& status) {
  const auto payload = status.GetPayload(kPayload);
  return payload ? std::string(*payload).substr(3) : "";
}

int HttpStatusOf(const Status& status) {
  const auto payload = status.GetPayload(kPayload);
  return payload ? std::stoi(std::string(*payload).substr(0, 3)) : kUnavailable.http_status;
}

}  // namespace riomaster
