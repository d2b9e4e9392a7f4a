#pragma once

// The headers of a tar archive: v7, ustar, GNU and PAX. They are parsed here, in place, because
// samples are handed on as views, and libarchive only reads a stream and copies from it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "riomaster/status.h"

namespace riomaster::recordio {

inline constexpr size_t kTarBlockBytes = 512;

struct TarMember {
  std::string path;
  uint64_t header_bytes = 0;  // With the extended headers before it.
  uint64_t data_bytes = 0;
  bool regular = false;
  bool link = false;
  bool ends_archive = false;  // It is a block of zeros.

  uint64_t stored_bytes() const {
    return header_bytes + (data_bytes + kTarBlockBytes - 1) / kTarBlockBytes * kTarBlockBytes;
  }
};

bool IsTarHeader(std::string_view bytes);

// Reads the headers at the start of `bytes`. If `header_bytes` is then more than there are, the
// rest of `member` means nothing, and it takes at least so many. Errors have no offset.
Status ParseTarMember(std::string_view bytes, TarMember& member);

struct SampleField {
  std::string_view key;
  std::string name;  // In lower case.
};

// What webdataset makes of a member, or nothing if it is passed over. The key is in its path.
std::optional<SampleField> FieldOf(const TarMember& member);

// A ustar header for a regular file whose path has up to 100 bytes.
std::string TarHeader(std::string_view path, uint64_t size);

}  // namespace riomaster::recordio
