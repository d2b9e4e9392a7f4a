#include "loader/view/view.h"

#include <unistd.h>

#include <bit>

namespace riomaster {

StatusOr<std::vector<uint32_t>> ReadNumbersOf(int fd, Run records) {
  static_assert(std::endian::native == std::endian::little);
  std::vector<uint32_t> numbers(records.size());
  const auto bytes = static_cast<ssize_t>(numbers.size() * sizeof(uint32_t));
  if (::pread(fd, numbers.data(), bytes, static_cast<off_t>(records.begin * sizeof(uint32_t))) !=
      bytes)
    return absl::UnavailableError("cannot read the measures in the cache folder: start again");
  return numbers;
}

}  // namespace riomaster
