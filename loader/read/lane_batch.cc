#include "loader/read/lane_batch.h"

#include "base/codec.h"
#include "base/hash_mix.h"

namespace riomaster {

LaneBatch::Place LaneBatch::PlaceOf(size_t record) const {
  const Contents::Origin& origin = contents->origins.at(record);
  return {origin.file->path, origin.index,
          HashMix(HashMix(origin.file->key + 2, origin.task), origin.position) >> 1,
          origin.file->source, origin.file->pass};
}

std::string_view LaneBatch::FormatOf(size_t record) const {
  return contents->origins.at(record).file->format;
}

std::string LaneBatch::Damage() const {
  return contents->damage.empty() ? "" : Encode(contents->damage);
}

}  // namespace riomaster
