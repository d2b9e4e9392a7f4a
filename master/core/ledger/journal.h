#pragma once

#include <string>
#include <utility>
#include <vector>

#include "master/core/ledger/effects.h"
#include "master/core/ledger/event_log.h"
#include "master/core/ledger/state.h"
#include "master/core/options.h"

namespace riomaster {

// The state and the job's clock. The other parts of the core change the state through Commit(), and
// leave their effects here.
class Journal {
 public:
  Journal(CoreOptions options, const std::vector<Change>& history, Time now);

  const CoreOptions& options() const { return options_; }
  const State& state() const { return state_; }

  // The time of the request or tick that is being handled.
  Time now() const { return now_; }
  void AdvanceTo(Time now) { now_ = now; }
  // The job's clock, which stands still while no master runs.
  uint64_t ClockMs() const;

  void Commit(const Change& change);
  bool NoteReached(LeaseId id, uint64_t reached) { return state_.NoteReached(id, reached); }
  // Commits `job` with the next version, if it differs.
  void UpdateJob(JobState job);

  // For the log, for the status page, and for both.
  void Log(std::string warning) { effects_.warnings.push_back(std::move(warning)); }
  void Note(EventLog::Kind kind, std::string text) { events_.Add(kind, now_, std::move(text)); }
  void Warn(const std::string& warning) {
    Log(warning);
    Note(EventLog::Kind::kWarning, warning);
  }
  const EventLog& events() const { return events_; }

  void Send(Answer&& answer) { effects_.answers.push_back(std::move(answer)); }
  void Send(JobAnswer&& answer) { effects_.job_answers.push_back(std::move(answer)); }
  void Send(ListingWanted&& wanted) { effects_.listings.push_back(std::move(wanted)); }
  Effects TakeEffects() { return std::exchange(effects_, {}); }

 private:
  void Record(const Change& change);

  const CoreOptions options_;
  State state_;
  Time now_;
  Time clock_zero_;  // When the job's clock would have started, had it never stood still.
  Effects effects_;
  EventLog events_;
};

}  // namespace riomaster
