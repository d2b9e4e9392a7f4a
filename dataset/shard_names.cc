#include "dataset/shard_names.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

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
};

// The series are known by what comes before the number, and by what must be the same after it.
using AllSeries = std::map<std::pair<std::string, std::string>, Series>;

void AddToSeries(const std::string& path, AllSeries& all) {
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
  series.numbers.insert(number);
}

std::optional<std::string> GapsOf(const std::string& prefix, const Series& series) {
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
  return fmt::format("by the files' names, {} of {} shards are missing in {}: {}",
                     end - begin - present, end - begin, prefix.substr(0, base),
                     SomeOf(names, end - begin - present));
}

}  // namespace

std::vector<std::string> MissingShards(const std::vector<std::string>& paths) {
  AllSeries all;
  for (const std::string& path : paths) AddToSeries(path, all);
  std::vector<std::string> lines;
  for (const auto& [key, series] : all) {
    if (auto line = GapsOf(key.first, series)) lines.push_back(*std::move(line));
  }
  if (const size_t count = lines.size(); count > kMostSeries) {
    lines.resize(kMostSeries);
    lines.push_back(fmt::format("shards are missing in {} more series", count - kMostSeries));
  }
  return lines;
}

std::optional<std::string> UnpackedCopy(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (!path.ends_with(".gz") && !path.ends_with(".zst")) continue;
    if (const std::string plain = path.substr(0, path.rfind('.'));
        std::ranges::binary_search(paths, plain))
      return fmt::format("both {} and {} are read, so records may come twice", plain, path);
  }
  return std::nullopt;
}

std::string SomeOf(const std::vector<std::string>& names, size_t count) {
  const std::span shown = std::span(names).first(std::min(names.size(), kMostNamed));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     count > shown.size() ? fmt::format(" and {} more", count - shown.size()) : "");
}

}  // namespace riomaster
