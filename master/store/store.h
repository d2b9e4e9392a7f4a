#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster {

// A durable sequence of bytes: a snapshot and the entries appended to it. Calls block, and come
// from one thread at a time. After a failed write nobody knows what is stored, so the store must
// not be written again.
class Store {
 public:
  virtual ~Store() = default;

  // False once another master may have taken over. It does not block, and is thread-safe.
  virtual bool HoldsLease() const { return true; }

  // The snapshot and every entry, joined. It comes before any write, and changes nothing.
  virtual StatusOr<std::string> Load() = 0;

  // Both are atomic, and durable when they return.
  virtual Status Append(std::string_view entry) = 0;
  virtual Status Replace(std::string_view snapshot) = 0;
};

// A store in `folder`, which is created if need be and locked against other masters.
StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::string& folder);

}  // namespace riomaster
