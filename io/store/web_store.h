#pragma once

#include "io/store/object_store.h"

namespace riomaster {

// Files on web servers that need no login.
class WebStore final : public ObjectStore {
 public:
  bool has_folders() const override { return false; }
  bool has_addresses() const override { return true; }
  Status CheckAuthority(const ObjectUrl& url) const override;
  StatusOr<ObjectVersion> Read(const std::string& url, const std::optional<ObjectVersion>& version,
                               uint64_t offset, size_t size, char* out) const override;
  Status List(const std::string& prefix, const Visit& visit) const override;
  Status Write(const std::string& url, std::string_view bytes) const override;
};

}  // namespace riomaster
