#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "recordio/parquet/byte_cursor.h"
#include "recordio/parquet/page.h"

namespace riomaster::recordio {

// Each may touch another place of a scratch file.
inline constexpr uint64_t kValuesBetweenForgetting = 256;

// What the schema says of a column.
struct ColumnType {
  std::optional<uint32_t> value_bytes;  // Nothing if each has its length in front, 0 for bits.
  uint32_t max_repetition = 0;
  uint32_t max_definition = 0;
};

// With its length. Empty if it is cut short.
std::string_view TakePlainValue(ByteCursor& bytes, const ColumnType& type);

// The values of a dictionary page, each in its PLAIN encoding.
class PageDictionary {
 public:
  static StatusOr<PageDictionary> Of(std::unique_ptr<Scratch> page, uint64_t values,
                                     const ColumnType& type);

  // Empty if it has no such value.
  std::string_view At(uint64_t index) const;
  uint64_t largest() const { return largest_; }
  const Scratch& page() const { return *page_; }

 private:
  std::unique_ptr<Scratch> page_;
  uint64_t values_ = 0;
  std::vector<uint32_t> starts_;  // And the end of the last. Empty if all are as large.
  uint64_t largest_ = 0;
};

}  // namespace riomaster::recordio
