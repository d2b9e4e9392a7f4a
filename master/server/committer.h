#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "master/core/core.h"
#include "master/core/planted_bug.h"
#include "master/store/store.h"

namespace riomaster {

// Group commit, with no I/O of its own. One write is under way at a time, whatever piles up
// meanwhile is the next, and a reply waits until every change made before it is durable.
template <class Reply>
class Committer {
 public:
  // `stored_bytes` is what the store holds already. A snapshot is due once the log outgrows both
  // `min_log_bytes` and twice the last snapshot, so disk use and restart time follow the state.
  Committer(Core& core, size_t stored_bytes, size_t min_log_bytes = size_t{128} << 10)
      : core_(core), min_log_bytes_(min_log_bytes), log_bytes_(stored_bytes) {}

  void Submit(Reply reply) {
    const bool waits = writing_ && !RIO_PLANTED_BUG(early_reply);
    (core_.has_changes() ? next_ : waits ? current_ : ready_).push_back(std::move(reply));
  }

  bool writing() const { return writing_; }
  bool write_due() const { return !writing_ && core_.has_changes(); }

  // Needs write_due(). Once the result is stored, call WriteDone().
  Core::Changes StartWrite() {
    RIO_CHECK(write_due());
    Core::Changes write =
        core_.TakeChanges(log_bytes_ > std::max(min_log_bytes_, 2 * snapshot_bytes_));
    log_bytes_ = write.snapshot ? 0 : log_bytes_ + write.bytes.size() + kBytesPerEntry;
    if (write.snapshot) snapshot_bytes_ = write.bytes.size();
    writing_ = true;
    current_.swap(next_);
    return write;
  }

  void WriteDone() {
    writing_ = false;
    std::ranges::move(current_, std::back_inserter(ready_));
    current_.clear();
  }

  // The replies that may leave. The caller empties it.
  std::vector<Reply>& ready() { return ready_; }

 private:
  static constexpr size_t kBytesPerEntry = 32;  // About what a store adds.

  Core& core_;
  size_t min_log_bytes_;
  size_t log_bytes_;
  size_t snapshot_bytes_ = 0;
  bool writing_ = false;
  std::vector<Reply> next_;
  std::vector<Reply> current_;
  std::vector<Reply> ready_;
};

inline Status WriteTo(Store& store, const Core::Changes& write) {
  return write.snapshot ? store.Replace(write.bytes) : store.Append(write.bytes);
}

}  // namespace riomaster
