#pragma once

// What the promises allow, record by record, with none of the core's runs, pieces or slots.

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "master/core/core.h"
#include "master/core/trainers/lease_token.h"
#include "riomaster/checkpoint.h"
#include "tests/support/fake_data.h"

namespace riomaster::simulation {

inline void Require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

class Oracle {
 public:
  enum Fate { kOpen, kDone, kSkipped };
  using IsBad = std::function<bool(uint64_t)>;
  struct Consumed {
    uint64_t pass = 0;
    std::vector<Fate> fates;
    bool operator==(const Consumed&) const = default;
  };

  explicit Oracle(uint64_t records) { Restored({0, std::vector(records, kOpen)}); }
  const Consumed& consumed() const { return consumed_; }

  void Restored(Consumed consumed) {
    consumed_ = std::move(consumed);
    holders_.assign(consumed_.fates.size(), "");
    attempts_.assign(consumed_.fates.size(), 0);
    leases_.clear();
  }

  void SawPass(uint64_t pass) {
    if (pass == consumed_.pass) return;
    Require(pass == consumed_.pass + 1 && Count(kOpen) == 0, "a pass ends only when consumed");
    Restored({pass, std::vector(consumed_.fates.size(), kOpen)});
  }

  void Granted(const Core& core, const Task& task) {
    const auto [lease, added] =
        leases_.try_emplace(task.lease, Held{task.position, RecordsIn(task)});
    if (!added)
      return Require(lease->second.records == RecordsIn(task),
                     "a lease changes only if its holder says so");
    for (const uint64_t record : lease->second.records) {
      Require(consumed_.fates[record] == kOpen, "nothing reported is dispatched again");
      Require(FindLease(core.state(), holders_[record]) == nullptr, "no record has two leases");
      holders_[record] = task.lease;
      ++attempts_[record];
    }
  }

  // The master has accepted this report.
  void Reported(const LeaseProgress& progress) {
    Require(leases_.contains(progress.lease), "a voided lease is stale");
    auto& [position, records, consumed] = leases_.at(progress.lease);
    // Progress makes the attempt free for the rest.
    if (consumed == 0 && progress.consumed > 0)
      std::ranges::for_each(records, [&](uint64_t record) { --attempts_[record]; });
    consumed = std::max(consumed, progress.consumed);
    for (const SkipReport& skip : progress.skipped) {
      consumed_.fates[records[skip.position - position]] = kSkipped;
    }
    for (uint64_t i = 0; i < std::min<uint64_t>(progress.consumed, records.size()); ++i) {
      Require(holders_[records[i]] == progress.lease, "a zombie's report changes nothing");
      if (consumed_.fates[records[i]] == kOpen) consumed_.fates[records[i]] = kDone;
    }
  }

  // The master has accepted that the lease ends after `keep` records. That costs them no attempt.
  void HandedBack(const std::string& lease, uint64_t keep) {
    Held& held = leases_.at(lease);
    for (; held.records.size() > std::max(keep, held.consumed); held.records.pop_back()) {
      holders_[held.records.back()] = "";
      if (held.consumed == 0) --attempts_[held.records.back()];
    }
  }

  // Takes over what the master has given up on, if it was allowed to.
  void SawSkips(const Dataset& data, const Pass& pass, const CoreOptions& options,
                const IsBad& is_bad) {
    if (pass.records().skipped == Count(kSkipped)) return;
    for (const SkippedRun& skipped : pass.Skips()) {
      for (const uint64_t record : RecordsOf(data, pass.task_order(), skipped.run)) {
        if (consumed_.fates[record] == kSkipped) continue;
        const bool lost = skipped.cause == SkipCause::kTrainerLost;
        Require(!is_bad || is_bad(record), "no good record is skipped");
        const uint64_t most = is_bad ? 0 : lost ? options.task_lost_max : options.task_timeout_max;
        Require(consumed_.fates[record] == kOpen && skipped.cause != SkipCause::kDamaged &&
                    attempts_[record] > most,
                "records are given up only after all their attempts");
        consumed_.fates[record] = kSkipped;
      }
    }
  }

  void CheckLedger(const Core& core, const Pass& pass) const {
    uint64_t pending = 0;
    for (uint64_t record = 0; record < holders_.size(); ++record) {
      if (consumed_.fates[record] == kOpen && FindLease(core.state(), holders_[record])) ++pending;
    }
    Require(pass.records() == RecordCounts{holders_.size(), Count(kOpen) - pending, pending,
                                           Count(kDone), Count(kSkipped)},
            "the ledger counts what was reported, and nothing else");
    const TaskCounts& tasks = pass.tasks();
    Require(tasks.todo + tasks.pending + tasks.done + tasks.failed == tasks.total &&
                (tasks.pending > 0) == (pending > 0),
            "the tasks add up");
  }

  static void CheckCheckpoint(const Dataset& data, const std::string& text,
                              const Consumed& consumed) {
    const Checkpoint checkpoint = DecodeCheckpoint(text).value();
    const PassOrder order(checkpoint.order, checkpoint.pass, data.tasks());
    Consumed claimed{checkpoint.pass, std::vector(data.records(), kOpen)};
    const auto mark = [&](const TaskRun& run, Fate fate) {
      for (const uint64_t record : RecordsOf(data, order, run)) claimed.fates[record] = fate;
    };
    for (const Run& slots : checkpoint.started) {
      for (uint64_t slot = slots.begin; slot < slots.end; ++slot) {
        mark({order.TaskAt(slot), 0, data.RecordsOfTask(order.TaskAt(slot))}, kDone);
      }
    }
    for (const TaskRun& run : checkpoint.remaining) mark(run, kOpen);
    for (const SkippedRun& skipped : checkpoint.skipped) mark(skipped.run, kSkipped);
    Require(claimed == consumed, "a checkpoint holds exactly what is consumed");
  }

  uint64_t Count(Fate fate) const { return std::ranges::count(consumed_.fates, fate); }

 private:
  struct Held {
    uint64_t position;
    std::vector<uint64_t> records;
    uint64_t consumed = 0;
  };

  static std::vector<uint64_t> RecordsOf(const Dataset& data, const PassOrder& order,
                                         const TaskRun& run) {
    const Location at = data.Locate(run.task, run.begin, run.end, order.TaskKey(run.task), false);
    return RecordsIn(at.spans, at.skip, run.size());
  }

  Consumed consumed_;
  std::vector<std::string> holders_;  // The last lease of each record.
  std::vector<uint64_t> attempts_;
  std::map<std::string, Held> leases_;
};

}  // namespace riomaster::simulation
