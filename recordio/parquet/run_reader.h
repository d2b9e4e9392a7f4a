#pragma once

#include <utility>

#include "recordio/parquet/byte_cursor.h"

namespace riomaster::recordio {

// Parquet's hybrid of run lengths and bit packing.
class RunReader {
 public:
  RunReader(std::string_view bytes, uint32_t bit_width) : bytes_(bytes), bit_width_(bit_width) {}

  uint64_t Next();
  // Whether all so far have been there.
  bool ok() const { return bytes_.ok(); }

 private:
  ByteCursor bytes_;
  uint32_t bit_width_;
  uint64_t left_ = 0;  // In the run.
  bool is_packed_ = false;
  uint64_t bits_ = 0;  // The run's value, or else bits that have been read and not given.
  uint32_t bit_count_ = 0;
};

inline uint64_t RunReader::Next() {
  if (left_ == 0) {
    const uint64_t header = bytes_.Varint();
    is_packed_ = header % 2 == 1;
    left_ = header / 2 * (is_packed_ ? 8 : 1);
    if (left_ == 0 || bit_width_ > 32) bytes_.Fail();
    bits_ = bit_count_ = 0;
  }
  if (!ok()) return 0;
  --left_;
  for (; bit_count_ < bit_width_; bit_count_ += 8) bits_ |= uint64_t{bytes_.Byte()} << bit_count_;
  if (!is_packed_) return bits_;
  bit_count_ -= bit_width_;
  return std::exchange(bits_, bits_ >> bit_width_) & ((uint64_t{1} << bit_width_) - 1);
}

}  // namespace riomaster::recordio
