#include "dataset/find/shard_names.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "base/text.h"
#include "dataset/find/name_pattern.h"

namespace riomaster {
namespace {

constexpr size_t kMostNamed = 10;
constexpr size_t kMostSeries = 20;
constexpr const char* kDigits = "0123456789";

struct Series {
  std::string suffix;
  size_t width = SIZE_MAX;
  std::optional<uint64_t> total;
  std::set<uint64_t> numbers;
  std::set<std::string> patterns;
  bool repeats = false;  // Two names differ only in a hash after the count.
};

// The series are known by what comes before the number, and by what must be the same after it.
using AllSeries = std::map<std::pair<std::string, std::string>, Series>;

void AddToSeries(const ShardName& file, AllSeries& all) {
  const std::string path(file.path);
  const size_t base = path.rfind('/') + 1;
  const size_t of = path.rfind("-of-");
  const bool counted = of != std::string::npos && of > base;
  const size_t last = path.find_last_of(kDigits, counted ? of - 1 : std::string::npos);
  if (last == std::string::npos || last < base || (counted && last + 1 != of)) return;
  const size_t first = path.find_last_not_of(kDigits, last) + 1;
  // Hugging Face puts a hash after the count.
  const size_t end = counted ? path.find_first_not_of(kDigits, of + 4) : std::string::npos;
  const std::string after = path.substr(last + 1, end - last - 1);
  uint32_t number = 0;
  uint32_t total = 0;
  if (!absl::SimpleAtoi(path.substr(first, last + 1 - first), &number) ||
      (counted && !absl::SimpleAtoi(after.substr(4), &total)))
    return;
  Series& series = all[{path.substr(0, first), after}];
  const std::string suffix = path.substr(last + 1);
  series.suffix = series.numbers.empty() || series.suffix == suffix ? suffix : after + "*";
  series.width = std::min(series.width, last + 1 - first);
  if (counted) series.total = total;
  const bool is_new = series.numbers.insert(number).second;
  if (file.pattern == nullptr) return;
  series.patterns.insert(*file.pattern);
  series.repeats |= !is_new && counted && end < path.size() && path[end] == '-';
}

bool AsksFor(const std::set<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    // A folder asks for all that is in it.
    return IsWild(pattern) ? MatchName(pattern, name).has_value()
                           : pattern.find("-of-") == std::string::npos;
  });
}

std::optional<Gap> GapsOf(const std::string& prefix, const Series& series) {
  const uint64_t least = *series.numbers.begin();
  const uint64_t most = *series.numbers.rbegin();
  const uint64_t begin = !series.total ? least : least > 0 && most == *series.total ? 1 : 0;
  const uint64_t end = series.total ? begin + *series.total : most + 1;
  const uint64_t present = series.numbers.size();
  if (most >= end || end - begin == present) return std::nullopt;
  // Years, steps and hashes are not numbers of shards.
  if (!series.total && (least > 1 || end - begin > 2 * present)) return std::nullopt;
  const size_t base = prefix.rfind('/') + 1;
  std::vector<std::string> names;
  for (uint64_t number = begin; number < end && names.size() < kMostNamed; ++number) {
    if (!series.numbers.contains(number))
      names.push_back(
          fmt::format("{}{:0{}}{}", prefix.substr(base), number, series.width, series.suffix));
  }
  const auto asked = [&](const std::string& name) { return AsksFor(series.patterns, name); };
  return Gap{fmt::format("by the files' names, {} of {} shards are missing in {}: {}",
                         end - begin - present, end - begin, prefix.substr(0, base),
                         SomeOf(names, end - begin - present)),
             series.total && std::ranges::any_of(names, asked)};
}

Status CheckOneVersion(const AllSeries& all) {
  const std::string* last = nullptr;
  for (const auto& [key, series] : all) {
    if (!series.total || series.patterns.empty()) continue;
    if (series.repeats || (last != nullptr && *last == key.first)) {
      return absl::InvalidArgumentError(Printable(fmt::format(
          "the files {}*-of-* seem to be copies from two versions, whose records would come twice. "
          "Delete the old ones, or give a pattern for one version, such as *{}*",
          key.first, key.second)));
    }
    last = &key.first;
  }
  return {};
}

}  // namespace

StatusOr<std::vector<Gap>> MissingShards(const std::vector<ShardName>& files) {
  AllSeries all;
  for (const ShardName& file : files) AddToSeries(file, all);
  RIO_RETURN_IF_ERROR(CheckOneVersion(all));
  // A counted series may be spread over several folders.
  const auto name_of = [](const AllSeries::key_type& key) {
    return key.first.substr(key.first.rfind('/') + 1) + key.second;
  };
  std::map<std::string, std::pair<std::set<uint64_t>, size_t>> spread;
  for (const auto& [key, series] : all) {
    auto& [numbers, count] = spread[name_of(key)];
    numbers.insert(series.numbers.begin(), series.numbers.end());
    count += series.numbers.size();
  }
  std::vector<Gap> gaps;
  for (const auto& [key, series] : all) {
    const auto& [numbers, count] = spread.at(name_of(key));
    if (series.total == numbers.size() && series.total == count) continue;
    if (auto gap = GapsOf(key.first, series)) gaps.push_back(*std::move(gap));
  }
  std::ranges::stable_partition(gaps, &Gap::lost);
  if (const size_t count = gaps.size(); count > kMostSeries) {
    gaps.resize(kMostSeries);
    gaps.push_back({fmt::format("shards are missing in {} more series", count - kMostSeries)});
  }
  return gaps;
}

Status CheckNoCopies(const std::vector<std::string_view>& paths) {
  std::map<std::string, std::string_view> packed;  // By the name that they unpack to.
  for (const std::string_view path : paths) {
    const std::string_view ending = path.substr(std::min(path.rfind('.'), path.size()));
    if (ending != ".gz" && ending != ".zst" && ending != ".zstd" && ending != ".tgz") continue;
    const std::string plain = fmt::format("{}{}", path.substr(0, path.size() - ending.size()),
                                          ending == ".tgz" ? ".tar" : "");
    const auto [other, is_new] = packed.emplace(plain, path);
    if (is_new && !std::ranges::binary_search(paths, plain)) continue;
    return absl::InvalidArgumentError(Printable(fmt::format(
        "{} and {} seem to be copies, whose records would come twice. Give a pattern that matches "
        "only one kind, such as *{}, or name both outright",
        is_new ? plain : other->second, path, ending)));
  }
  return {};
}

std::string SomeOf(const std::vector<std::string>& names, size_t count) {
  const std::span shown = std::span(names).first(std::min(names.size(), kMostNamed));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     count > shown.size() ? fmt::format(" and {} more", count - shown.size()) : "");
}

}  // namespace riomaster
