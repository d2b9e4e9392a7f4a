#pragma once

// What can be asked of a bucket or a web server. Each call blocks, and tries again with the
// thread's RetryBudget. The errors are those of StorageRequest::Try(), and do not name the URL.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "riomaster/status.h"

namespace riomaster {

// The error of an object that is not the version that a read is tied to.
inline constexpr absl::StatusCode kObjectReplaced = absl::StatusCode::kAlreadyExists;

// How many requests to storage a process has under way at most. Each takes three descriptors.
inline constexpr size_t kMaxStorageRequests = 64;

// Whether a refusal may only mean that the object is missing, as without the right to list.
bool MayBeMissing(const Status& error);

struct ObjectVersion {
  uint64_t size = 0;
  std::string etag;  // Or its time of change, if the server gives no ETag. Empty if neither.

  // Stands in for a file's time of change. It is not 0.
  uint64_t stamp() const;
  bool operator==(const ObjectVersion&) const = default;
};

// Reads `size` bytes, at least one, of that version. They must lie within it.
Status ReadObject(const std::string& url, const ObjectVersion& version, uint64_t offset,
                  size_t size, char* out);

// Reads the first `size` bytes, at least one, or all if there are fewer.
StatusOr<ObjectVersion> ReadStartOfObject(const std::string& url, size_t size, char* out);

// Visits each object of a bucket whose URL starts with `prefix`.
Status ListObjects(const std::string& prefix,
                   const std::function<void(std::string url, ObjectVersion)>& visit);

// To a bucket, in one request.
Status WriteObject(const std::string& url, std::string_view bytes);

}  // namespace riomaster
