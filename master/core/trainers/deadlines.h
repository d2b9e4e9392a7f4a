#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <optional>

#include "master/core/options.h"

namespace riomaster {

// How many keys may expire in one tick, so that a mass timeout does not stall requests.
inline constexpr int kMaxExpiriesPerTick = 10000;

// When each key was last renewed. All share one timeout, so the oldest is always the next to expire
// and every operation takes constant time.
template <class Key>
class Deadlines {
 public:
  void Renew(const Key& key, Time now) {
    const auto [entry, added] = where_.try_emplace(key);
    if (added) {
      entry->second = order_.emplace(order_.end(), key, now);
    } else {
      entry->second->second = now;
      order_.splice(order_.end(), order_, entry->second);
    }
  }

  void RenewAll(Time now) {
    for (auto& [key, renewed] : order_) renewed = now;
  }

  void Erase(const Key& key) {
    if (const auto entry = where_.find(key); entry != where_.end()) {
      order_.erase(entry->second);
      where_.erase(entry);
    }
  }

  // Removes and returns a key that was last renewed at `cutoff` or before.
  std::optional<Key> PopExpired(Time cutoff) {
    if (order_.empty() || order_.front().second > cutoff) return std::nullopt;
    Key key = order_.front().first;
    Erase(key);
    return key;
  }

 private:
  using Order = std::list<std::pair<Key, Time>>;
  Order order_;
  absl::flat_hash_map<Key, typename Order::iterator> where_;
};

}  // namespace riomaster
