#pragma once

#include "io/store/object_store.h"
#include "io/store/s3_call.h"

namespace riomaster {

// Buckets that are reached through S3's interface. It follows no redirect, so that credentials go
// to one host only.
class BucketStore final : public ObjectStore {
 public:
  explicit BucketStore(Cloud cloud) : cloud_(cloud) {}

  bool has_folders() const override { return true; }
  bool has_addresses() const override { return false; }
  Status CheckAuthority(const ObjectUrl& url) const override;
  StatusOr<ObjectVersion> Read(const std::string& url, const std::optional<ObjectVersion>& version,
                               uint64_t offset, size_t size, char* out) const override;
  Status List(const std::string& prefix, const Visit& visit) const override;
  Status Write(const std::string& url, std::string_view bytes) const override;

 private:
  const Cloud cloud_;
};

}  // namespace riomaster
