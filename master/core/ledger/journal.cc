#include "master/core/ledger/journal.h"

#include "base/planted_bug.h"

namespace riomaster {

Journal::Journal(CoreOptions options, const std::vector<Change>& history, Time now)
    : options_(std::move(options)),
      state_(history),
      now_(now),
      clock_zero_(now - Duration(state_.clock_ms())) {}

uint64_t Journal::ClockMs() const {
  return std::chrono::duration_cast<Duration>(now_ - clock_zero_).count();
}

void Journal::Commit(const Change& change) {
  if (ClockMs() > state_.clock_ms()) Record(ClockSet{ClockMs()});
  Record(change);
}

void Journal::Record(const Change& change) {
  state_.Apply(change);
  if (!options_.keep_changes) return;
  if (RIO_PLANTED_BUG(progress_not_logged) && std::holds_alternative<Progressed>(change)) return;
  Encoder(effects_.changes).Put(change);
  effects_.needs_snapshot |= std::holds_alternative<DatasetAdded>(change) ||
                             std::holds_alternative<DatasetDropped>(change) ||
                             std::holds_alternative<DatasetRedefined>(change);
}

void Journal::UpdateJob(JobState job) {
  if (job == state_.job()) return;
  job.version = state_.job().version + 1;
  Commit(JobUpdated{std::move(job), state_.roster().version()});
}

}  // namespace riomaster
