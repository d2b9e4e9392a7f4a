#include "order/regroup.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/hash_mix.h"

namespace riomaster {
namespace {

template <class T>
void Shuffle(std::vector<T>& values, std::optional<uint64_t> key) {
  for (size_t i = 1; key && i < values.size(); ++i)
    std::swap(values[i], values[HashMix(*key, i) % (i + 1)]);
}

// Each function below sorts `slices` into bins, and gives each bin's range of them.
using Bin = std::pair<uint32_t, uint32_t>;

std::vector<Bin> EachAlone(const std::vector<Slice>& slices) {
  std::vector<Bin> bins(slices.size());
  for (uint32_t i = 0; i < bins.size(); ++i) bins[i] = {i, i + 1};
  return bins;
}

// Longest first, each into the row with the least room that is enough.
std::vector<Bin> BestFit(std::vector<Slice>& slices, uint32_t row_tokens) {
  std::ranges::stable_sort(slices, std::greater(), [](Slice one) { return one.end - one.begin; });
  std::vector<std::pair<uint32_t, uint32_t>> rooms;  // With their rows, ascending.
  std::vector<uint32_t> row_of;
  std::vector<Bin> bins;
  for (const Slice& slice : slices) {
    const uint32_t tokens = slice.end - slice.begin;
    auto room = std::ranges::lower_bound(rooms, std::pair(tokens, 0U));
    if (room == rooms.end()) {
      room = rooms.emplace(room, row_tokens, bins.size());
      bins.emplace_back();
    }
    row_of.push_back(room->second);
    ++bins[room->second].second;
    room->first -= tokens;
    std::rotate(std::lower_bound(rooms.begin(), room, *room), room, room + 1);
  }
  for (uint32_t at = 0; auto& [begin, end] : bins) {
    begin = at;
    at += std::exchange(end, at);
  }
  const std::vector<Slice> sorted = slices;
  for (size_t i = 0; i < sorted.size(); ++i) slices[bins[row_of[i]].second++] = sorted[i];
  return bins;
}

// Longest first. A batch also ends before its padding would take a tenth of its room.
std::vector<Bin> ByLength(std::vector<Slice>& slices, const ViewRule& rule,
                          std::span<const uint32_t> numbers) {
  std::ranges::stable_sort(slices, std::greater(), [&](Slice one) { return numbers[one.record]; });
  std::vector<Bin> bins;
  double longest = 0;
  double padding = 0;
  for (uint32_t i = 0; i < slices.size(); ++i) {
    const double length = rule.LengthOf(numbers[slices[i].record]);
    padding += longest - length;
    if (bins.empty() || (i + 1 - bins.back().first) * longest > rule.size ||
        padding > rule.size / 10) {
      bins.emplace_back(i, i);
      longest = length;
      padding = 0;
    }
    ++bins.back().second;
  }
  return bins;
}

// So that no step has to check many more of them than another.
Items WithLeftOut(const Items& items, const std::vector<Slice>& left_out) {
  Items all;
  all.slices.reserve(items.slices.size() + left_out.size());
  for (size_t item = 0, next = 0; item < items.size(); ++item) {
    std::ranges::copy(items[item], std::back_inserter(all.slices));
    for (; next < (item + 1) * left_out.size() / items.size(); ++next)
      all.slices.push_back(left_out[next]);
    all.starts.push_back(all.slices.size());
  }
  return all;
}

}  // namespace

double ViewRule::LengthOf(uint32_t number) const {
  if (kind == ViewKind::kLength) return std::bit_cast<float>(number - kKept);
  const uint32_t tokens = (number + 1 - kKept) / 2;
  return kind == ViewKind::kPack ? tokens : 1;
}

// A length is rounded up to a float.
bool ViewRule::IsTooLong(uint32_t number) const {
  return number >= kKept && LengthOf(number) > size * (kind == ViewKind::kLength ? 1 + 0x1p-23 : 1);
}

bool ViewRule::Refuses(uint32_t number) const {
  const bool is_bare = kind == ViewKind::kPack && (number + 1 - kKept) % 2 == 0;
  return too_long == TooLong::kDefault && !is_bare && IsTooLong(number);
}

std::optional<double> ViewRule::Used(uint32_t number) const {
  if (number < kKept) return std::nullopt;
  if (!IsTooLong(number)) return LengthOf(number);
  if (too_long == TooLong::kDrop || Refuses(number)) return std::nullopt;
  return too_long == TooLong::kTruncate ? size : LengthOf(number);
}

Items Regroup(const ViewRule& rule, std::span<const uint32_t> numbers,
              std::optional<uint64_t> key) {
  const bool packs = rule.kind == ViewKind::kPack;
  const uint32_t row_tokens = packs ? static_cast<uint32_t>(rule.size) : 1;
  std::vector<Slice> slices;  // Of a record that is split, only the rest.
  std::vector<Slice> left_out;
  for (uint32_t i = 0; i < numbers.size(); ++i) {
    if (const std::optional<double> used = rule.Used(numbers[i])) {
      const uint32_t end = packs ? static_cast<uint32_t>(*used) : 1;
      slices.push_back({i, end <= row_tokens ? 0 : (end - 1) / row_tokens * row_tokens, end});
    } else {
      left_out.push_back({i});
    }
  }
  if (rule.kind != ViewKind::kWhere) Shuffle(slices, key);  // Among equal lengths.
  std::vector<Bin> bins = packs                            ? BestFit(slices, row_tokens)
                          : rule.kind == ViewKind::kLength ? ByLength(slices, rule, numbers)
                                                           : EachAlone(slices);
  Shuffle(bins, key ? std::optional(~*key) : key);

  Items items;
  for (const auto& [begin, end] : bins) {
    const auto bin = std::span(slices).subspan(begin, end - begin);
    // A record's pieces follow each other, so that its tokens need not be kept for long.
    for (const Slice& rest : bin) {
      for (uint32_t at = 0; at < rest.begin; at += row_tokens) {
        items.slices.push_back({rest.record, at, at + row_tokens});
        items.starts.push_back(items.slices.size());
      }
    }
    std::ranges::copy(bin, std::back_inserter(items.slices));
    items.starts.push_back(items.slices.size());
  }
  return left_out.empty() ? items : WithLeftOut(items, left_out);
}

}  // namespace riomaster
