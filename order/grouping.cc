#include "order/grouping.h"

#include <algorithm>
#include <array>
#include <bit>

namespace riomaster {
namespace {

// A record's weight is its share of a group: by what it adds to the items, by its bytes, and by
// being one more.
constexpr uint64_t kWholeGroup = uint64_t{1} << 30;
constexpr double kRowsOfAGroup = 160;
constexpr double kBatchesOfAGroup = 64;
constexpr uint64_t kMostGroups = uint64_t{1} << 21;  // Roughly. Past that they are larger.
constexpr uint64_t kNumbersAtOnce = 1 << 16;

struct Scale {
  double of_length;
  uint64_t of_record;
  uint64_t of_kept;
};

Scale ScaleOf(const ViewRule& rule, std::optional<StoredChunk> chunk) {
  const auto by_bytes = [&](uint64_t mib) {
    return chunk ? (kWholeGroup >> 20) * chunk->bytes / mib / chunk->records : 0;
  };
  switch (rule.kind) {
    case ViewKind::kPack:
      return {kWholeGroup / kRowsOfAGroup / rule.size, by_bytes(64) + (kWholeGroup >> 20)};
    case ViewKind::kLength:
      return {kWholeGroup / kBatchesOfAGroup / rule.size, by_bytes(64) + (kWholeGroup >> 17)};
    case ViewKind::kWhere:
      break;
  }
  if (!chunk) return {0, kWholeGroup >> 13, kWholeGroup >> 6};
  return {0, by_bytes(4) + (kWholeGroup >> 16), by_bytes(1)};
}

// Calls `visit(number, weight, starts_chunk)` for each record in order.
template <class Visit>
Status Weigh(const ViewRule& rule, uint64_t records, const std::vector<StoredChunk>& chunks,
             ReadNumbers read, Visit visit) {
  Scale scale = ScaleOf(rule, std::nullopt);
  auto next_chunk = chunks.begin();
  for (uint64_t record = 0, chunk_end = 0; record < records;) {
    RIO_ASSIGN_OR_RETURN(const std::vector<uint32_t> numbers,
                         read({record, std::min(records, record + kNumbersAtOnce)}));
    for (const uint32_t number : numbers) {
      const bool starts_chunk = record++ == chunk_end && !chunks.empty();
      if (starts_chunk) {
        chunk_end += next_chunk->records;
        scale = ScaleOf(rule, *next_chunk++);
      }
      const std::optional<double> used = rule.Used(number);
      const uint64_t of_use =
          used ? scale.of_kept + static_cast<uint64_t>(*used * scale.of_length) : 0;
      visit(number, std::min(kWholeGroup, scale.of_record + of_use), starts_chunk);
    }
  }
  return {};
}

// Counts the records, and notes the 1st, 4th, 16th and so on, and the last, of the kept and of the
// others.
class Tally {
 public:
  Tally(const ViewRule& rule, Grouping& out) : rule_(rule), out_(out) {}

  void Add(uint32_t number) {
    auto& [count, last] = kinds_[number >= kKept ? 1 : 0];
    last = record_;
    ++count;
    if (std::has_single_bit(count) && std::countr_zero(count) % 2 == 0)
      out_.telling.push_back(record_);
    out_.used += rule_.Used(number).value_or(0);
    out_.lost += number == kLost ? 1 : 0;
    if (rule_.IsTooLong(number)) {
      ++out_.too_long;
      if (!out_.refused && rule_.Refuses(number)) out_.refused = record_;
    }
    if (number > highest_.first) highest_ = {number, record_};
    ++record_;
  }

  void End() {
    if (record_ > 0)
      out_.telling.insert(out_.telling.end(),
                          {kinds_[0].second, kinds_[1].second, highest_.second});
  }

 private:
  const ViewRule& rule_;
  Grouping& out_;
  uint64_t record_ = 0;
  std::array<std::pair<uint64_t, uint64_t>, 2> kinds_{};
  std::pair<uint32_t, uint64_t> highest_;
};

struct Stretch {
  uint64_t records = 0;
  uint64_t weight = 0;
};

}  // namespace

// First it joins whole chunks to stretches of at least a group's weight, and then it divides each
// stretch evenly.
StatusOr<Grouping> DivideIntoGroups(const ViewRule& rule, uint64_t records,
                                    const std::vector<StoredChunk>& chunks, ReadNumbers read) {
  Grouping out;
  Tally tally(rule, out);
  double total = 0;
  RIO_RETURN_IF_ERROR(
      Weigh(rule, records, chunks, read, [&](uint32_t number, uint64_t weight, bool) {
        tally.Add(number);
        total += static_cast<double>(weight);
      }));
  tally.End();
  const uint64_t whole = std::max(kWholeGroup, static_cast<uint64_t>(total / kMostGroups));

  std::vector<Stretch> stretches(1);
  RIO_RETURN_IF_ERROR(
      Weigh(rule, records, chunks, read, [&](uint32_t, uint64_t weight, bool starts_chunk) {
        if ((starts_chunk || chunks.empty()) && stretches.back().weight >= whole)
          stretches.emplace_back();
        ++stretches.back().records;
        stretches.back().weight += weight;
      }));
  if (const Stretch last = stretches.back(); stretches.size() > 1 && last.weight < whole) {
    stretches.pop_back();
    stretches.back().records += last.records;
    stretches.back().weight += last.weight;
  }

  auto stretch = stretches.begin();  // Holds what is left of it.
  std::vector<uint32_t> numbers;
  uint64_t group_weight = 0;
  bool goes_on = false;
  RIO_RETURN_IF_ERROR(
      Weigh(rule, records, chunks, read, [&](uint32_t number, uint64_t weight, bool) {
        numbers.push_back(number);
        group_weight += weight;
        const bool is_last = numbers.size() == stretch->records;
        const uint64_t groups_left = stretch->weight / whole;
        if (!is_last && (groups_left < 2 || group_weight < stretch->weight / groups_left)) return;
        out.groups.push_back({numbers.size(), Regroup(rule, numbers, std::nullopt).size(),
                              std::exchange(goes_on, !is_last && !chunks.empty())});
        out.items += out.groups.back().items;
        stretch->records -= numbers.size();
        stretch->weight -= std::exchange(group_weight, 0);
        numbers.clear();
        if (is_last) ++stretch;
      }));
  return out;
}

}  // namespace riomaster
