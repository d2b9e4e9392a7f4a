#pragma once

#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster {

// An error of the protocol. It travels as a Status that carries the code.
struct ErrorKind {
  std::string_view code;
  int http_status;

  Status operator()(std::string_view message) const;
  bool Matches(const Status& status) const;
};

inline constexpr ErrorKind kBadRequest{"bad_request", 400};
inline constexpr ErrorKind kBadCheckpoint{"bad_checkpoint", 400};
inline constexpr ErrorKind kBadDataset{"bad_dataset", 400};
inline constexpr ErrorKind kUnauthorized{"unauthorized", 401};
inline constexpr ErrorKind kForbidden{"forbidden", 403};
inline constexpr ErrorKind kNotFound{"not_found", 404};
inline constexpr ErrorKind kUnknownDataset{"unknown_dataset", 404};
inline constexpr ErrorKind kMethodNotAllowed{"method_not_allowed", 405};
inline constexpr ErrorKind kStaleLease{"stale_lease", 409};
inline constexpr ErrorKind kPassNotDone{"pass_not_done", 409};
inline constexpr ErrorKind kPassAhead{"pass_ahead", 409};
inline constexpr ErrorKind kSuperseded{"superseded", 409};
inline constexpr ErrorKind kWrongJob{"wrong_job", 409};
inline constexpr ErrorKind kMemberLost{"member_lost", 409};
inline constexpr ErrorKind kSharedProgress{"shared_progress", 409};
inline constexpr ErrorKind kCheckpointMismatch{"checkpoint_mismatch", 409};
inline constexpr ErrorKind kDatasetConflict{"dataset_conflict", 409};
inline constexpr ErrorKind kTooLarge{"too_large", 413};
inline constexpr ErrorKind kUnavailable{"unavailable", 503};
inline constexpr ErrorKind kNotLeader{"not_leader", 503};

// The protocol's code for `status`, or "" if the error did not come from the protocol.
std::string ErrorCodeOf(const Status& status);
int HttpStatusOf(const Status& status);

}  // namespace riomaster
