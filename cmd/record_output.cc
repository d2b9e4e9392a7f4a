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
  constexpr int kPatienceMs = 3000;
  for (bool begun = false; !buffer_.empty();) {
    // After a signal, a reader that is still reading gets whole records.
    pollfd out{.fd = STDOUT_FILENO, .events = POLLOUT};
    const bool stopping = interrupted_ && interrupted_();
    if (::poll(&out, 1, kPatienceMs) <= 0) {
      if (!stopping) continue;
      return begun ? absl::DataLossError(
                         "stdout's reader has stalled, so the last record on it may be cut; it was "
                         "not reported, and will be read again")
                   : absl::CancelledError("interrupted");
    }
    const ssize_t written =
        ::write(STDOUT_FILENO, buffer_.data(),
                stopping ? std::min<size_t>(buffer_.size(), PIPE_BUF) : buffer_.size());
    if (written >= 0) {
      buffer_.erase(0, written);
      begun = true;
    } else if (errno != EINTR && errno != EAGAIN) {
      reader_left_ = errno == EPIPE;
      return ErrnoError(absl::StatusCode::kUnavailable, "cannot write to stdout");
    }
  }
  return {};
}

}  // namespace riomaster
