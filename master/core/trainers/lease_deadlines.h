#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>

#include "master/core/ledger/state.h"
#include "master/core/options.h"

namespace riomaster {

// When each lease was granted or last renewed. Most end long before their deadline, so ending one
// costs nothing here: the entries of dead leases are dropped many at a time.
class LeaseDeadlines {
 public:
  explicit LeaseDeadlines(const State& state) : state_(state) {}

  void Begin(LeaseId id, Time now) {
    if (std::max(entries_.size(), renewed_.size()) > kSlack + 2 * state_.leases().size())
      DropDead();
    entries_.push_back({id, now});
  }
  void Renew(LeaseId id, Time now) {
    const auto [last, added] = renewed_.try_emplace(id, now);
    if (added || std::exchange(last->second, now) != now) Begin(id, now);
  }
  void RenewAll(Time now) {
    DropDead();
    renewed_.clear();
    for (Entry& entry : entries_) entry.since = now;
  }

  // Removes and returns a live lease that was last renewed at `cutoff` or before.
  std::optional<LeaseId> PopExpired(Time cutoff) {
    while (!entries_.empty() && entries_.front().since <= cutoff) {
      const Entry entry = entries_.front();
      entries_.pop_front();
      if (Counts(entry)) return entry.id;
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kSlack = 1024;
  struct Entry {
    LeaseId id;
    Time since;
  };

  bool Counts(const Entry& entry) const {
    if (!state_.leases().contains(entry.id)) return false;
    const auto renewed = renewed_.find(entry.id);
    return renewed == renewed_.end() || renewed->second == entry.since;
  }
  void DropDead() {
    std::erase_if(entries_, [this](const Entry& entry) { return !Counts(entry); });
    absl::erase_if(renewed_,
                   [this](const auto& entry) { return !state_.leases().contains(entry.first); });
  }

  const State& state_;
  std::deque<Entry> entries_;  // The oldest first.
  absl::flat_hash_map<LeaseId, Time> renewed_;
};

}  // namespace riomaster
