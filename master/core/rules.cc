#include "master/core/rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace riomaster {
namespace {

// Each hang lasts for the whole timeout, and a few may lie together.
constexpr uint64_t kFailuresBeforeStop = 8;

}  // namespace

std::optional<Stop> Overrun(const State& state, const CoreOptions& options) {
  for (const auto& [name, dataset] : state.datasets()) {
    const Pass& pass = dataset.pass;
    if (const Streak& streak = dataset.streak;
        streak.failures >= kFailuresBeforeStop &&
        Duration(streak.last_ms - streak.began_ms) >= options.task_timeout) {
      return Stop{fmt::format("all work on {} has failed for {} (--task_timeout_dur), and nothing "
                              "was skipped for that. The first {}",
                              name, FormatDuration(options.task_timeout), streak.first),
                  true};
    }
    if (options.max_skipped && !options.max_skipped->Allows(pass.lost(), pass.records().total)) {
      return Stop{
          fmt::format("{} records of {} were skipped in pass {}, more than --max_skipped {}",
                      pass.lost(), name, pass.number(), options.max_skipped->text()),
          true};
    }
  }
  return std::nullopt;
}

std::optional<Stop> StopOf(const State& state, const CoreOptions& options,
                           const DatasetState& dataset) {
  return StopAfter(state, options, dataset,
                   dataset.pass.number() + (dataset.pass.complete() ? 1 : 0));
}

std::optional<Stop> StopAfter(const State& state, const CoreOptions& options,
                              const DatasetState& dataset, uint64_t passes_done) {
  if (auto overrun = Overrun(state, options)) return overrun;
  if (options.passes && dataset.name() == kTrainDataset &&
      (passes_done >= *options.passes || dataset.data().records() == 0)) {
    return Stop{fmt::format("all passes are done (--passes {})", *options.passes), false};
  }
  return std::nullopt;
}

std::optional<Stop> JobStop(const State& state, const CoreOptions& options) {
  const DatasetState* train = state.FindDataset(kTrainDataset);
  return train == nullptr ? Overrun(state, options) : StopOf(state, options, *train);
}

Duration FirstBackoff(const CoreOptions& options) {
  return std::clamp(options.task_timeout / 20, Duration(4), Duration(1000));
}

std::string DescribeOutage(const DatasetState& dataset) {
  return fmt::format(
      "in an outage: all work on {} fails, so it is tried slowly and nothing is skipped. The first "
      "{}",
      dataset.name(), dataset.streak.first);
}

Duration HeartbeatInterval(const CoreOptions& options) {
  return std::clamp(std::min(options.trainer_timeout, options.task_timeout) / 4, Duration(10),
                    Duration(1000));
}

std::optional<Duration> HurriedHeartbeat(const State& state, const CoreOptions& options,
                                         const Pass& pass) {
  constexpr uint64_t kFewParts = 32;
  const size_t trainers = state.roster().size();
  if (pass.todo_parts() > std::max(kFewParts, trainers)) return std::nullopt;
  // All trainers together then send at most 250 a second, or no more than usual.
  return std::min(HeartbeatInterval(options), Duration(std::max<size_t>(100, 4 * trainers)));
}

bool IsJobHeld(const State& state, const CoreOptions& options) {
  return state.job().restore_needed || (!state.job().started && options.nodes.min > 0);
}

bool IsHeld(const State& state, const CoreOptions& options, const Trainer* trainer,
            const std::string& dataset) {
  if (trainer != nullptr && trainer->stands_by()) return true;
  // A collective that has stopped training early can still evaluate.
  return IsJobHeld(state, options) &&
         (options.mode != Mode::kCollective || state.MovesModel(dataset));
}

std::string WhyHeld(const State& state, const CoreOptions& options, const Trainer* trainer) {
  const uint64_t nodes = state.roster().nodes();
  if (trainer != nullptr && trainer->stands_by()) {
    return fmt::format("standing by: the job has {} nodes, and takes at most {} (--nnodes)", nodes,
                       options.nodes.max.value_or(nodes));
  }
  std::vector<std::string> needs;
  if (!state.job().started && options.nodes.min > 0) {
    needs.push_back(
        fmt::format("{} nodes (--nnodes), of which {} have joined", options.nodes.min, nodes));
  }
  if (state.job().restore_needed)
    needs.emplace_back("a Restore, since a member of the collective was lost");
  return fmt::format("waiting for {}", fmt::join(needs, ", and for "));
}

}  // namespace riomaster
