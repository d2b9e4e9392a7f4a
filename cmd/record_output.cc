#include "cmd/record_output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace riomaster {

StatusOr<Framing> ParseFraming(const std::string& text) {
  if (text == "lines") return Framing::kLines;
  if (text == "length_prefixed") return Framing::kLengthPrefixed;
  return absl::InvalidArgumentError("expected lines or length_prefixed");
}

Status RecordOutput::Flush() {
  constexpr int kPatienceMs = 1000;
  while (!buffer_.empty()) {
    // After a signal, a reader that is still reading gets whole records, and a stalled one a
    // second.
    pollfd out{.fd = STDOUT_FILENO, .events = POLLOUT};
    const bool stopping = interrupted_ && interrupted_();
    if (::poll(&out, 1, kPatienceMs) <= 0) {
      if (stopping) return absl::CancelledError("interrupted");
      continue;
    }
    const ssize_t written =
        ::write(STDOUT_FILENO, buffer_.data(),
                stopping ? std::min<size_t>(buffer_.size(), PIPE_BUF) : buffer_.size());
    if (written >= 0) {
      buffer_.erase(0, written);
    } else if (errno != EINTR && errno != EAGAIN) {
      reader_left_ = errno == EPIPE;
      return ErrnoError(absl::StatusCode::kUnavailable, "cannot write to stdout");
    }
  }
  return {};
}

}  // namespace riomaster
