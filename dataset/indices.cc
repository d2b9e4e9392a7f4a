#include "dataset/indices.h"

#include <algorithm>

#include "recordio/traits.h"

namespace riomaster {

std::shared_ptr<const Dataset> IndicesUpTo(uint64_t length) {
  recordio::FileIndex index{.format = std::string(recordio::kIndicesFormat),
                            .streamed = true,
                            .size = length,
                            .records = length,
                            .fingerprint = length};
  const uint64_t of_chunk = std::max<uint64_t>(1000, (length >> 16) + 1);
  for (uint64_t first = 0; first < length; first += of_chunk)
    index.chunks.push_back({first, first});
  return std::make_shared<const Dataset>(std::vector<DataFile>{{"", std::move(index)}}, 1);
}

}  // namespace riomaster
