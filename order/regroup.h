#pragma once

// A view turns a group of neighbouring records into items: its kept records, its packed rows or its
// batches. That is a pure function of one number for each record. States depend on the exact
// result.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace riomaster {

enum class ViewKind : uint8_t { kWhere, kPack, kLength };
// By default bare tokens are split, and all else is refused.
enum class TooLong : uint8_t { kDefault, kSplit, kTruncate, kDrop };

// A record's number. Under kPack, it is kKept - 1 + 2 * tokens, and 1 more if it has labels of its
// own. Under kLength, it is kKept plus the bits of a float.
inline constexpr uint32_t kUnmeasured = 0;
inline constexpr uint32_t kLeftOut = 1;
inline constexpr uint32_t kLost = 2;  // To damage.
inline constexpr uint32_t kKept = 3;

struct ViewRule {
  ViewKind kind = ViewKind::kWhere;
  double size = 1;  // Of a row, or of a batch.
  TooLong too_long = TooLong::kDefault;

  // Of a kept record.
  double LengthOf(uint32_t number) const;
  bool IsTooLong(uint32_t number) const;
  bool Refuses(uint32_t number) const;
  // How much of a record is in items, or nothing if it is in none.
  std::optional<double> Used(uint32_t number) const;
};

// Some tokens of a record, or [0, 1) for a whole one. It is empty if the record is in no item, and
// only comes along to be checked.
struct Slice {
  uint32_t record;  // In the group.
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Items {
  std::vector<Slice> slices;
  std::vector<uint32_t> starts{0};  // Of each item, and the end.

  size_t size() const { return starts.size() - 1; }
  std::span<const Slice> operator[](size_t item) const {
    return std::span(slices).subspan(starts[item], starts[item + 1] - starts[item]);
  }
};

// `key` shuffles the items, and does not change how many there are.
Items Regroup(const ViewRule& rule, std::span<const uint32_t> numbers, std::optional<uint64_t> key);

}  // namespace riomaster
