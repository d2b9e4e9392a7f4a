#include "io/store/object_store.h"

#include "base/checksum.h"
#include "io/store/bucket_store.h"
#include "io/store/web_store.h"

namespace riomaster {

uint64_t ObjectVersion::stamp() const { return Hash64(etag) | 1; }

const ObjectStore* StoreOf(std::string_view path) {
  // Never destroyed, since a thread may still be in a request when the program exits.
  static const ObjectStore* const amazon = new BucketStore(Cloud::kAmazon);
  static const ObjectStore* const google = new BucketStore(Cloud::kGoogle);
  static const ObjectStore* const web = new WebStore;
  if (path.starts_with("s3://")) return amazon;
  if (path.starts_with("gs://")) return google;
  return path.starts_with("https://") || path.starts_with("http://") ? web : nullptr;
}

}  // namespace riomaster
