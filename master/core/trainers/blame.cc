#include "master/core/trainers/blame.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/planted_bug.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

// One loss may be a preemption, which should not slow the next trainer down.
constexpr uint64_t kLossesBeforeCare = 2;
// A crash or a hang costs far more than an exception, so its search takes fewer steps.
constexpr uint64_t kPiecesAfterException = 2;
constexpr uint64_t kPiecesAfterCrash = 16;
constexpr uint64_t kMostDoublings = 5;

// The positions that may be to blame. A trainer that has read none may have used the spans itself.
TaskRun InHand(const Lease& lease) {
  TaskRun run = lease.rest();
  if (lease.reached.value_or(0) > 0) run.end = lease.run().begin + *lease.reached;
  return run;
}

bool HasOtherWorkInHand(const State& state, const Lease& lease) {
  return std::ranges::any_of(lease.trainer->leases, [&](LeaseId id) {
    return id != lease.grant.lease && state.FindLease(id)->has_work_in_hand();
  });
}

bool CountsAgainstSuspect(const State& state, const Lease& lease) {
  const DatasetState& dataset = *lease.dataset;
  const Tries& tries = lease.grant.part.tries;
  if (!tries.suspect || lease.run().size() > 1) return false;
  if (RIO_PLANTED_BUG(outages_count)) return true;
  const uint64_t proof = lease.trainer->succeeded_at;
  if (proof > tries.failed_at) return true;
  // At the end of a pass there is less to go by, and for the very last record nothing.
  return HasOnlySuspects(dataset.pass) && !dataset.streak.is_outage() &&
         !lease.trainer->seems_broken() &&
         (tries.strikes > 0 || (proof > 0 && state.work().records > tries.failed_at) ||
          dataset.pass.untested_suspects() == 1);
}

// The first guess is the last record that was begun. If the records before it fail again, the
// trainer works on many at once, and they are searched evenly.
std::vector<Part> Narrow(const TaskRun& run, Tries tries, uint64_t pieces, bool guess_last) {
  if (run.size() == 1) return {{run, tries}};
  Tries others = tries;
  others.suspect = others.hung;
  ++others.narrowed;
  if (guess_last) {
    return {{{run.task, run.begin, run.end - 1}, others},
            {{run.task, run.end - 1, run.end}, tries}};
  }
  std::vector<Part> parts;
  const uint64_t size = (run.size() + pieces - 1) / pieces;
  for (uint64_t begin = run.begin; begin < run.end; begin += size)
    parts.push_back({{run.task, begin, std::min(begin + size, run.end)}, others});
  return parts;
}

// For a trainer that was lost somewhere in the lease, or before it.
void NoteLoss(Journal& journal, const Lease& lease, const std::string& what, Returned returned) {
  const bool was_sound = lease.trainer->succeeded_at > 0;
  Tries& tries = returned.tries;
  if (lease.consumed == 0 && (was_sound || !NeedsCare(lease.grant.part))) ++tries.losses;
  // So many sound trainers were lost before its first record that reading it must kill them.
  if (tries.losses > std::max(journal.options().task_lost_max, kLossesBeforeCare) && was_sound &&
      !lease.reached && lease.trainer->leases.size() == 1) {
    journal.Warn(
        fmt::format("giving up on {} task {}: {}", lease.dataset->name(), lease.run().task, what));
    journal.Commit(Skipped{lease.dataset->name(), {lease.rest(), SkipCause::kTrainerLost, what}});
  }
  journal.Commit(returned);
}

}  // namespace

bool NeedsCare(const Part& part) {
  return part.run.size() == 1 || part.tries.losses + part.tries.drops >= kLossesBeforeCare;
}

bool HasOnlySuspects(const Pass& pass) {
  return pass.records().todo + pass.records().pending == pass.suspect_records();
}

void Blame(Journal& journal, const Lease& lease, SkipCause cause, const std::string& what,
           Duration silence) {
  const CoreOptions& options = journal.options();
  const DatasetState& dataset = *lease.dataset;
  const bool hung = cause == SkipCause::kTimedOut;
  const bool lost = cause == SkipCause::kTrainerLost;
  Returned returned{lease.grant.lease, lease.grant.part.tries, /*failed=*/true,
                    static_cast<uint64_t>(silence.count())};
  if (lost && !(NeedsCare(lease.grant.part) && lease.has_work_in_hand()))
    return NoteLoss(journal, lease, what, std::move(returned));
  const TaskRun run = InHand(lease);
  if (run.size() == 0 || (hung && !lease.has_work_in_hand())) return journal.Commit(returned);

  const bool counts = CountsAgainstSuspect(journal.state(), lease);
  Tries tries = returned.tries;
  const bool guess_last = tries.narrowed == 0 && lease.reached.value_or(0) > 0;
  tries.failed_by = lease.grant.trainer;
  ++tries.blamed;
  tries.suspect = true;
  tries.hung = hung;
  tries.strikes += counts ? 1 : 0;
  tries.failed_at = journal.state().work().records;
  tries.not_before_ms = journal.ClockMs();
  if (counts)
    tries.not_before_ms += FirstBackoff(options).count()
                           << std::min(tries.strikes - 1, kMostDoublings);

  // Each hang costs a trainer, so one is enough.
  if (counts && (hung || tries.strikes > options.task_timeout_max) &&
      !HasOtherWorkInHand(journal.state(), lease)) {
    journal.Warn(fmt::format("giving up on the record at position {} of {} task {}: it {}",
                             run.begin, dataset.name(), run.task, what));
    journal.Commit(Skipped{dataset.name(), {run, cause, what}});
  } else if (!dataset.streak.is_outage()) {
    journal.Warn(fmt::format("{} task {} {} at position {}; it will be dispatched again",
                             dataset.name(), run.task, what, run.end - 1));
  }
  const bool was_outage = dataset.streak.is_outage();
  returned.stuck = hung;
  if (!counts) returned.unexplained = what;
  journal.Commit(returned);
  const uint64_t pieces = cause == SkipCause::kFailed ? kPiecesAfterException : kPiecesAfterCrash;
  for (Part& part : Narrow(run, std::move(tries), pieces, guess_last))
    journal.Commit(Narrowed{dataset.name(), std::move(part)});
  if (!was_outage && dataset.streak.is_outage())
    journal.Warn("the job is " + DescribeOutage(dataset));
}

}  // namespace riomaster
