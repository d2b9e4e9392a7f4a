#include "base/codec.h"

#include "base/checksum.h"
#include "base/endian.h"

namespace riomaster {

std::string Seal(std::string bytes) {
  Append32(Crc32(bytes), bytes);
  return bytes;
}

StatusOr<std::string_view> Unseal(std::string_view sealed) {
  if (sealed.size() > 4) {
    const std::string_view bytes = sealed.substr(0, sealed.size() - 4);
    if (Crc32(bytes) == Load32(sealed.data() + bytes.size())) return bytes;
  }
  return absl::DataLossError("its checksum does not match");
}

}  // namespace riomaster
