#include "master/core/trainers/locality.h"

#include <algorithm>

namespace riomaster {
namespace {

constexpr size_t kMaxCursors = 100000;
// Of tasks that others have taken, in one call. The next call goes on from there.
constexpr int kMaxTasksPassedOver = 16384;

}  // namespace

Locality::Cursor& Locality::CursorOf(const Dataset& data, const std::string& prefix) {
  if (const auto known = cursors_.find(prefix); known != cursors_.end()) return known->second;
  if (cursors_.size() == kMaxCursors) cursors_.clear();
  const auto [begin, end] = data.TasksUnder(prefix);
  return cursors_[prefix] = {{begin, end}};
}

Part Locality::Next(const Dataset& data, const Pass& pass, const Trainer& trainer) {
  const std::vector<std::string>& prefixes = trainer.registration.profile.local_paths;
  const auto is_local = [&](uint64_t task) {
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) {
      const Run& tasks = CursorOf(data, prefix).tasks;
      return tasks.begin <= task && task < tasks.end;
    });
  };
  if (auto part = pass.NextReturned(trainer.name, is_local)) return *std::move(part);

  // A shuffled pass takes turns between the prefixes, and mixes the tasks of each.
  const bool shuffle = pass.order().shuffle;
  const uint64_t first = shuffle ? HashMix(pass.tasks().todo) % prefixes.size() : 0;
  int budget = kMaxTasksPassedOver;
  for (size_t i = 0; i < prefixes.size(); ++i) {
    auto& [tasks, passed] = CursorOf(data, prefixes[(first + i) % prefixes.size()]);
    const Permutation order(HashMix(pass.order().seed + tasks.begin, pass.number()), tasks.size());
    for (; passed < tasks.size() && budget > 0; ++passed, --budget) {
      const uint64_t task = tasks.begin + (shuffle ? order.At(passed) : passed);
      if (!pass.IsTaskStarted(task)) return pass.WholeTask(task);
    }
  }
  return pass.Next(trainer.name);
}

}  // namespace riomaster
