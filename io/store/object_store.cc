#include "io/store/object_store.h"

#include "base/checksum.h"

namespace riomaster {

uint64_t ObjectVersion::stamp() const { return Hash64(etag) | 1; }

const ObjectStore* StoreOf(std::string_view path) {
  // Never destroyed, since a thread may still be in a request when the program exits.
  static const ObjectStore* const amazon = NewBucketStore(Cloud::kAmazon).release();
  static const ObjectStore* const google = NewBucketStore(Cloud::kGoogle).release();
  static const ObjectStore* const web = NewWebStore().release();
  if (path.starts_with("s3://")) return amazon;
  if (path.starts_with("gs://")) return google;
  return path.starts_with("https://") || path.starts_with("http://") ? web : nullptr;
}

}  // namespace riomaster
