#include "dataset/growth/growth.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/checksum.h"
#include "base/hash_mix.h"
#include "dataset/growth/subset.h"

namespace riomaster {
namespace {

std::shared_ptr<const Dataset> PartOf(const Dataset& data, std::vector<size_t> places,
                                      const DatasetIdentity& then) {
  std::ranges::sort(places);
  std::vector<DataFile> files;
  files.reserve(places.size());
  for (const size_t place : places) files.push_back(data.files()[place]);
  auto part = std::make_shared<const Dataset>(std::move(files), data.chunk_per_task());
  return IdentityOf(*part) == then ? part : nullptr;
}

}  // namespace

uint32_t MarkOf(const std::string& path, uint64_t size) {
  return static_cast<uint32_t>(HashMix(Crc32(path.substr(path.rfind('/') + 1)), size));
}

std::vector<size_t> JoiningOrder(const Dataset& data, const FileMarks& marks) {
  const std::vector<DataFile>& files = data.files();
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return files[i].changed_ns; });

  std::multimap<uint32_t, size_t> turns;  // Files in different folders may share a mark.
  for (size_t turn = 0; turn < marks.size(); ++turn) turns.emplace(marks[turn], turn);
  std::vector<size_t> turn_of(files.size(), marks.size());
  for (const size_t i : order) {
    const auto [first, end] = turns.equal_range(MarkOf(files[i].path, files[i].index.size));
    if (first != end) turn_of[i] = turns.extract(first).mapped();
  }
  std::ranges::stable_sort(order, {}, [&](size_t i) { return turn_of[i]; });
  return order;
}

FileMarks MarksAfter(const FileMarks& marks, const Dataset& data) {
  FileMarks after;
  for (const size_t i : JoiningOrder(data, marks))
    after.push_back(MarkOf(data.files()[i].path, data.files()[i].index.size));
  return after;
}

std::shared_ptr<const Dataset> EarlierDataset(const std::shared_ptr<const Dataset>& now,
                                              const DatasetIdentity& then, const FileMarks& marks,
                                              bool search) {
  if (IdentityOf(*now) == then) return now;
  if (now->files().size() <= then.files) return nullptr;
  std::vector<size_t> first = JoiningOrder(*now, marks);
  first.resize(then.files);
  if (auto part = PartOf(*now, std::move(first), then); part || !search) return part;
  // The search can take a second, and each rank of a job asks for the same.
  thread_local std::pair<DatasetIdentity, DatasetIdentity> asked;
  thread_local std::optional<std::vector<size_t>> found;
  if (std::exchange(asked, {IdentityOf(*now), then}) != std::pair(IdentityOf(*now), then))
    found = FindEarlierFiles(*now, then, {});
  return found ? PartOf(*now, *found, then) : nullptr;
}

}  // namespace riomaster
