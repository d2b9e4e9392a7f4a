#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/planted_bug.h"
#include "master/core/ledger/effects.h"
#include "master/core/ledger/state.h"
#include "master/store/store.h"

namespace riomaster {

struct StoreWrite {
  bool snapshot = false;  // If so, `bytes` replaces all earlier writes.
  std::string bytes;
};

// Group commit, with no I/O of its own. One write is under way at a time, whatever piles up
// meanwhile is the next, and a reply waits until every change made before it is durable.
template <class Reply>
class Committer {
 public:
  // `stored_bytes` is what the store holds already. A snapshot is due once the log outgrows both
  // `min_log_bytes` and twice the last snapshot, so disk use and restart time follow the state.
  Committer(const State& state, size_t stored_bytes, size_t min_log_bytes = size_t{128} << 10)
      : state_(state), min_log_bytes_(min_log_bytes), log_bytes_(stored_bytes) {}

  // Before any reply that follows from them is submitted.
  void AddChanges(const Effects& effects) {
    changes_ += effects.changes;
    needs_snapshot_ |= effects.needs_snapshot;
  }

  void Submit(Reply reply) {
    const bool waits = writing_ && !RIO_PLANTED_BUG(early_reply);
    (has_changes() ? next_ : waits ? current_ : ready_).push_back(std::move(reply));
  }

  bool has_changes() const { return needs_snapshot_ || !changes_.empty(); }
  bool writing() const { return writing_; }
  bool write_due() const { return !writing_ && has_changes(); }

  // Needs write_due(). Once the result is stored, call WriteDone().
  StoreWrite StartWrite() {
    RIO_CHECK(write_due());
    StoreWrite write{std::exchange(needs_snapshot_, false), std::exchange(changes_, {})};
    write.snapshot |= log_bytes_ > std::max(min_log_bytes_, 2 * snapshot_bytes_);
    if (write.snapshot) write.bytes = state_.Snapshot();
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

  const State& state_;
  std::string changes_;
  bool needs_snapshot_ = false;
  size_t min_log_bytes_;
  size_t log_bytes_;
  size_t snapshot_bytes_ = 0;
  bool writing_ = false;
  std::vector<Reply> next_;
  std::vector<Reply> current_;
  std::vector<Reply> ready_;
};

inline Status WriteTo(Store& store, const StoreWrite& write) {
  return write.snapshot ? store.Replace(write.bytes) : store.Append(write.bytes);
}

}  // namespace riomaster
