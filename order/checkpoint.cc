#include "riomaster/checkpoint.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "order/checkpoint_text.h"
#include "order/pass_order.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

constexpr std::string_view kPrefix = "rio1.";             // The number is the format's version.
constexpr uint64_t kMaxNumber = (uint64_t{1} << 53) - 1;  // So that it is exact in JSON.

bool IsConsistent(const Checkpoint& checkpoint) {
  if (checkpoint.dataset.chunk_per_task == 0 ||
      std::max({checkpoint.pass, checkpoint.order.seed, checkpoint.dataset.chunks}) > kMaxNumber) {
    return false;
  }
  const uint64_t tasks = checkpoint.dataset.tasks();
  uint64_t next_slot = 0;
  for (const Run& slots : checkpoint.started) {
    if (slots.begin < next_slot || slots.begin >= slots.end || slots.end > tasks) return false;
    next_slot = slots.end;
  }

  std::vector<TaskRun> runs = checkpoint.remaining;
  for (const SkippedRun& skipped : checkpoint.skipped) runs.push_back(skipped.run);
  std::ranges::sort(runs);
  const PassOrder order(checkpoint.order, checkpoint.pass, tasks);
  TaskRun previous;
  for (const TaskRun& run : runs) {
    if (run.task >= tasks || run.begin >= run.end) return false;
    if (run.task == previous.task && run.begin < previous.end) return false;
    const uint64_t slot = order.SlotOf(run.task);
    const auto slots = std::ranges::upper_bound(checkpoint.started, slot, {}, &Run::end);
    if (slots == checkpoint.started.end() || slots->begin > slot) return false;
    previous = run;
  }
  return true;
}

}  // namespace

std::vector<Run> Without(const std::vector<Run>& runs, const std::vector<Run>& others) {
  std::vector<Run> rest;
  for (Run run : runs) {
    auto other = std::ranges::upper_bound(others, run.begin, {}, &Run::end);
    for (; other != others.end() && other->begin < run.end; ++other) {
      if (other->begin > run.begin) rest.push_back({run.begin, other->begin});
      run.begin = other->end;
    }
    if (run.begin < run.end) rest.push_back(run);
  }
  return rest;
}

Status DamagedCheckpoint(std::string_view why) {
  return kBadCheckpoint(fmt::format("the checkpoint is damaged: {}", why));
}

Status OversizeCheckpoint() {
  return kTooLarge(fmt::format(
      "the checkpoint is over the limit of {} remaining and skipped runs, or {} MiB of runs in all",
      kMaxRunsOfPositions, kMaxListBytes >> 20));
}

Status CheckCheckpoint(const Checkpoint& checkpoint) {
  if (checkpoint.remaining.size() + checkpoint.skipped.size() > kMaxRunsOfPositions)
    return OversizeCheckpoint();
  return IsConsistent(checkpoint) ? Status() : DamagedCheckpoint("its runs contradict each other");
}

std::string SealAsText(std::string bytes) {
  return absl::WebSafeBase64Escape(Seal(std::move(bytes)));
}

StatusOr<std::string> UnsealText(std::string_view text) {
  std::string sealed;
  if (!absl::WebSafeBase64Unescape({text.data(), text.size()}, &sealed))
    return DamagedCheckpoint("it is not base64");
  const StatusOr<std::string_view> bytes = Unseal(sealed);
  if (!bytes.ok()) return DamagedCheckpoint(Message(bytes.status()));
  sealed.resize(bytes->size());
  return sealed;
}

std::string EncodeCheckpoint(const Checkpoint& checkpoint) { return ToText(kPrefix, checkpoint); }

StatusOr<Checkpoint> DecodeCheckpoint(std::string_view text) {
  text = Trim(text);
  if (!text.starts_with(kPrefix)) {
    return kBadCheckpoint(fmt::format(
        "this is not a checkpoint, or one of a newer release: it does not start with \"{}\"",
        kPrefix));
  }
  RIO_ASSIGN_OR_RETURN(Checkpoint checkpoint, FromText<Checkpoint>(text.substr(kPrefix.size())));
  RIO_RETURN_IF_ERROR(CheckCheckpoint(checkpoint));
  return checkpoint;
}

}  // namespace riomaster
