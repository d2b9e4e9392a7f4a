#include "master/core/advance.h"

#include <algorithm>
#include <iterator>
#include <tuple>

namespace riomaster {

Advanced DifferenceOf(const std::string& dataset, const PassImage& from, const PassImage& to) {
  Advanced change{dataset, to.started, to.started_records};
  // A part keeps its end as it is consumed.
  const auto end_of = [](const Part& part) { return std::pair(part.run.task, part.run.end); };
  auto next = to.remaining.begin();
  for (const Part& part : from.remaining) {
    for (; next != to.remaining.end() && end_of(*next) < end_of(part); ++next)
      change.new_remaining.push_back(next->run);
    const bool stays = next != to.remaining.end() && end_of(*next) == end_of(part) &&
                       next->run.begin >= part.run.begin;
    change.steps.push_back(stays ? (next++)->run.begin - part.run.begin : part.run.size());
  }
  for (; next != to.remaining.end(); ++next) change.new_remaining.push_back(next->run);

  const auto whole = [](const SkippedRun& skip) {
    return std::tie(skip.run, skip.cause, skip.reason);
  };
  std::vector<SkippedRun> withdrawn;
  std::ranges::set_difference(from.skipped, to.skipped, std::back_inserter(withdrawn), {}, whole,
                              whole);
  for (const SkippedRun& skip : withdrawn) change.withdrawn_skips.push_back(skip.run);
  std::ranges::set_difference(to.skipped, from.skipped, std::back_inserter(change.new_skips), {},
                              whole, whole);
  return change;
}

PassImage ImageAfter(const PassImage& from, const Advanced& change) {
  RIO_CHECK(change.steps.size() == from.remaining.size());
  PassImage to{from.order, from.number,     change.started, change.started_records,
               {},         change.new_skips};
  for (size_t i = 0; i < change.steps.size(); ++i) {
    TaskRun run = from.remaining[i].run;
    run.begin += change.steps[i];
    if (run.size() > 0) to.remaining.push_back({run});
  }
  for (const TaskRun& run : change.new_remaining) to.remaining.push_back({run});
  std::ranges::sort(to.remaining, {}, &Part::run);
  for (const SkippedRun& skip : from.skipped) {
    if (!std::ranges::binary_search(change.withdrawn_skips, skip.run)) to.skipped.push_back(skip);
  }
  return to;
}

}  // namespace riomaster
