#include "dataset/growth/subset.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/hash_mix.h"

namespace riomaster {
namespace {

using Choice = std::vector<size_t>;

class Search {
 public:
  Search(const Dataset& data, const DatasetIdentity& then) : files_(data.files()), then_(then) {}

  bool Fits(std::span<const size_t> choice) {
    steps_left_ -= std::ssize(choice);
    uint64_t fingerprint = 0;
    for (const size_t i : choice) fingerprint = HashMix(fingerprint, files_[i].index.fingerprint);
    return choice.size() == then_.files && fingerprint == then_.fingerprint;
  }

  // Leaves out `extra` more of the files from `from` on, which must have `bytes` in all.
  bool LeaveOut(size_t from, size_t extra, uint64_t bytes) {
    if (extra == 0) return bytes == 0 && Fits(Rest());
    for (size_t i = from; i + extra <= files_.size() && --steps_left_ > 0; ++i) {
      if (files_[i].index.size > bytes) continue;
      left_out_.push_back(i);
      if (LeaveOut(i + 1, extra - 1, bytes - files_[i].index.size)) return true;
      left_out_.pop_back();
    }
    return false;
  }

  Choice Rest() const {
    Choice rest;
    auto next = left_out_.begin();
    for (size_t i = 0; i < files_.size(); ++i) {
      next != left_out_.end() && *next == i ? void(++next) : rest.push_back(i);
    }
    return rest;
  }

  bool has_time() const { return steps_left_ > 0; }

 private:
  const std::vector<DataFile>& files_;
  const DatasetIdentity& then_;
  Choice left_out_;
  int64_t steps_left_ = 100000000;
};

}  // namespace

std::optional<Choice> FindEarlierFiles(const Dataset& data, const DatasetIdentity& then,
                                       const std::vector<std::string>& paths) {
  constexpr size_t kMostGuessed = 1000;  // It bounds the recursion.
  const std::vector<DataFile>& files = data.files();
  if (files.size() < then.files) return std::nullopt;
  Search search(data, then);
  Choice all(files.size());
  std::iota(all.begin(), all.end(), 0);

  Choice choice = all;
  std::erase_if(choice,
                [&](size_t i) { return !std::ranges::binary_search(paths, files[i].path); });
  if (search.Fits(choice)) return choice;

  choice = all;
  std::ranges::stable_sort(choice, {}, [&](size_t i) { return files[i].changed_ns; });
  choice.resize(then.files);
  std::ranges::sort(choice);
  if (search.Fits(choice)) return choice;

  const size_t extra = files.size() - then.files;
  for (size_t i = 0; i <= extra && search.has_time(); ++i) {
    const std::span<const size_t> run =
        std::span(all).subspan(i % 2 == 0 ? i / 2 : extra - i / 2, then.files);
    if (search.Fits(run)) return Choice(run.begin(), run.end());
  }
  const uint64_t bytes = IdentityOf(data).bytes;
  if (extra <= kMostGuessed && bytes >= then.bytes && search.LeaveOut(0, extra, bytes - then.bytes))
    return search.Rest();
  return std::nullopt;
}

}  // namespace riomaster
