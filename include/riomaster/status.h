#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <utility>

namespace riomaster {

using Status = absl::Status;
template <class T>
using StatusOr = absl::StatusOr<T>;

std::string Message(const Status& status);

// The same error, with "context: " in front of its message.
Status WithContext(std::string_view context, const Status& status);

// "context: " and the description of the current errno.
Status ErrnoError(absl::StatusCode code, std::string_view context);

[[noreturn]] void InvariantFailed(const char* file, int line, const char* condition);

}  // namespace riomaster

// A broken invariant ends the process, in release builds too.
#define RIO_CHECK(condition) \
  ((condition) ? void() : ::riomaster::InvariantFailed(__FILE__, __LINE__, #condition))

#define RIO_RETURN_IF_ERROR(expression)                             \
  do {                                                              \
    if (absl::Status rio_status = (expression); !rio_status.ok()) { \
      return rio_status;                                            \
    }                                                               \
  } while (false)

#define RIO_CONCAT_INNER(a, b) a##b
#define RIO_CONCAT(a, b) RIO_CONCAT_INNER(a, b)
#define RIO_ASSIGN_OR_RETURN(target, expression) \
  RIO_ASSIGN_OR_RETURN_INNER(RIO_CONCAT(rio_result, __LINE__), target, expression)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define RIO_ASSIGN_OR_RETURN_INNER(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
