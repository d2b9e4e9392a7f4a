// Start-up, time, and the way from decisions to the state.

#include "master/core/core.h"

#include <algorithm>

#include "base/text.h"
#include "master/core/planted_bug.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr int kMaxExpiriesPerTick = 10000;  // So that a mass timeout does not stall requests.
constexpr size_t kMaxWarnings = 20;         // Between two looks at them.
constexpr int kTimeoutsRemembered = 20;     // How long a trainer that has gone is still listed.
constexpr Duration kHeldReviewInterval{250};

}  // namespace

Core::Core(const CoreOptions& options, const std::vector<Change>& history, Time now)
    : options_(options), now_(now), sampled_(now) {
  for (const Change& change : history) state_.Apply(change);
  for (const auto& [name, dataset] : state_.datasets()) dataset.consumed = 0;
  clock_zero_ = now - Duration(state_.clock_ms());
  for (const LeaseId id : state_.LeaseIds()) RenewLease(*state_.FindLease(id), now);
  for (const Trainer* trainer : state_.roster().ByArrival()) Touch(*trainer, now);
}

uint64_t Core::ClockMs() const {
  return std::chrono::duration_cast<Duration>(now_ - clock_zero_).count();
}

void Core::Commit(const Change& change) {
  if (ClockMs() > state_.clock_ms()) Record(ClockSet{ClockMs()});
  Record(change);
}

void Core::Record(const Change& change) {
  state_.Apply(change);
  if (RIO_PLANTED_BUG(progress_not_logged) && std::holds_alternative<Progressed>(change)) return;
  if (options_.keep_changes) Encoder(changes_).Put(change);
}

Core::Changes Core::TakeChanges(bool snapshot) {
  std::string bytes = std::exchange(changes_, {});
  if (std::exchange(datasets_changed_, false) || snapshot) return {true, state_.Snapshot()};
  return {false, std::move(bytes)};
}

void Core::Warn(std::string warning) {
  if (warnings_.size() < kMaxWarnings) warnings_.push_back(std::move(warning));
}

void Core::Tick(Time now) {
  now_ = now;
  for (int i = 0; i < kMaxExpiriesPerTick; ++i) {
    const auto trainer = trainer_deadlines_.PopExpired(now - options_.trainer_timeout);
    if (!trainer) break;
    OnSilence(**trainer, now);
  }
  for (int i = 0; i < kMaxExpiriesPerTick; ++i) {
    const auto id = lease_deadlines_.PopExpired(now - options_.task_timeout);
    if (!id) break;
    // Voided leases leave their deadlines behind.
    if (state_.FindLease(*id) != nullptr) {
      Fail(*id, SkipCause::kTimedOut, "timed out after " + FormatDuration(options_.task_timeout));
    }
  }
  FillSeats();  // The bounds may differ from the last master's.
  // This is how those who stand by learn that the pass or the job has ended.
  held_may_go_ |= now - held_reviewed_ > kHeldReviewInterval;
  ServePolls(now);
  ServeWatchers(/*expire=*/true);
  SampleThroughput();
  while (!departures_.empty() &&
         now - departures_.front().seen > kTimeoutsRemembered * options_.trainer_timeout) {
    departures_.pop_front();
  }
  while (!poll_deadlines_.empty() && poll_deadlines_.begin()->first <= now) {
    DismissPoll(poll_deadlines_.begin()->second);
  }
}

void Core::RenewDeadlines(Time now) {
  lease_deadlines_.RenewAll(now);
  trainer_deadlines_.RenewAll(now);
  for (const Trainer* trainer : state_.roster().ByArrival()) trainer->presence.seen = now;
}

StatusOr<const DatasetState*> Core::DatasetNamed(const std::string& name) const {
  if (const DatasetState* dataset = state_.FindDataset(name)) return dataset;
  return kUnknownDataset(
      fmt::format("there is no dataset named \"{}\"", Shorten(name, kMaxNameBytes)));
}

std::optional<Core::Stop> Core::Overrun() const {
  if (!options_.max_skipped) return std::nullopt;
  const auto [amount, percent] = *options_.max_skipped;
  for (const auto& [name, dataset] : state_.datasets()) {
    const Pass& pass = dataset.pass;
    const auto lost = static_cast<double>(pass.lost());
    if (percent ? lost * 100 > amount * static_cast<double>(pass.records().total) : lost > amount) {
      return Stop{
          fmt::format("{} records of {} were skipped in pass {}, more than --max_skipped {}{}",
                      pass.lost(), name, pass.number(), amount, percent ? "%" : ""),
          true};
    }
  }
  return std::nullopt;
}

std::optional<Core::Stop> Core::StopOf(const DatasetState& dataset) const {
  return StopAfter(dataset, dataset.pass.number() + (dataset.pass.complete() ? 1 : 0));
}

std::optional<Core::Stop> Core::StopAfter(const DatasetState& dataset, uint64_t passes_done) const {
  if (auto overrun = Overrun()) return overrun;
  if (options_.passes && dataset.name() == kTrainDataset &&
      (passes_done >= *options_.passes || dataset.data().records() == 0)) {
    return Stop{fmt::format("all passes are done (--passes {})", *options_.passes), false};
  }
  return std::nullopt;
}

std::optional<Core::Stop> Core::JobStop() const {
  const DatasetState* train = state_.FindDataset(kTrainDataset);
  return train == nullptr ? Overrun() : StopOf(*train);
}

}  // namespace riomaster
