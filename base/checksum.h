#pragma once

#include <cstdint>
#include <string_view>

namespace riomaster {

uint32_t Crc32(std::string_view bytes);
// `bytes` must be shorter than 2 GiB.
uint32_t Crc32c(std::string_view bytes);
uint32_t MaskedCrc32c(std::string_view bytes);

}  // namespace riomaster
