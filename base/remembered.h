#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace riomaster {

// Values that can be found out again, so that all are forgotten when there are too many.
// Thread-safe.
template <class Value, size_t kMaxEntries = 16384>
class Remembered {
 public:
  std::optional<Value> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  void Put(const std::string& key, Value value) {
    const std::lock_guard lock(mutex_);
    if (values_.size() == kMaxEntries) values_.clear();
    values_[key] = std::move(value);
  }

  void Forget(const std::string& key) {
    const std::lock_guard lock(mutex_);
    values_.erase(key);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace riomaster
