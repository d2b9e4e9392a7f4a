#include "master/core/trainers/leases.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/planted_bug.h"
#include "base/text.h"
#include "master/core/trainers/blame.h"
#include "riomaster/errors.h"

namespace riomaster {

std::vector<LeaseId> LeasesOf(const Trainer& trainer) {
  std::vector<LeaseId> ids(trainer.leases.begin(), trainer.leases.end());
  std::ranges::sort(ids);
  return ids;
}

Status CheckProgress(const Lease& lease, uint64_t consumed,
                     const std::vector<SkipReport>& skipped) {
  const TaskRun& run = lease.run();
  if (consumed > run.size()) {
    return kBadRequest(fmt::format("field \"consumed\" is {}, and the lease has {} records",
                                   consumed, run.size()));
  }
  for (const SkipReport& skip : skipped) {
    if (skip.records == 0 || skip.position < run.begin || skip.position + skip.records > run.end) {
      return kBadRequest(fmt::format(
          "field \"skipped\" has {} records at position {}, and the lease has positions {} to {}",
          skip.records, skip.position, run.begin, run.end - 1));
    }
  }
  return {};
}

Leases::Leases(Journal& journal) : journal_(journal) {
  for (const LeaseId id : state_.LeaseIds()) RenewDeadline(*state_.FindLease(id));
}

const Lease& Leases::Grant(const DatasetState& dataset, Part part, const GetTaskRequest& request) {
  const LeaseId id = options_.lease_seed + granted_++;
  journal_.Commit(Leased{id, dataset.name(), std::move(part), request.trainer, request.request_id,
                         request.positions ? std::optional(true) : std::nullopt});
  if (dataset.meta.owner.empty() && !RIO_PLANTED_BUG(leases_never_expire))
    deadlines_.Begin(id, journal_.now());
  return *state_.FindLease(id);
}

bool Leases::RecordProgress(LeaseId id, const LeaseProgress& progress) {
  const auto& [token, consumed, skipped, reached] = progress;
  const bool moved = reached && journal_.NoteReached(id, *reached);
  const Lease& lease = *state_.FindLease(id);
  const DatasetState& dataset = *lease.dataset;
  for (const SkipReport& skip : skipped) {
    const std::string reason(skip.reason.empty() ? "reported by the trainer"
                                                 : Shorten(skip.reason, kMaxReasonBytes));
    const uint64_t before = dataset.pass.lost();
    journal_.Commit(Skipped{dataset.name(),
                            {{lease.run().task, skip.position, skip.position + skip.records},
                             SkipCause::kDamaged,
                             reason}});
    if (const uint64_t lost = dataset.pass.lost() - before) {
      journal_.Warn(fmt::format("skipped {} records of {} task {}: {}", lost, dataset.name(),
                                lease.run().task, reason));
    }
  }
  if (consumed <= lease.consumed) return moved;
  const bool was_outage = dataset.streak.is_outage();
  journal_.Commit(Progressed{id, consumed});
  if (was_outage) NoteEndOfOutage(dataset);
  return true;
}

void Leases::Finish(LeaseId id) {
  const DatasetState& dataset = *state_.FindLease(id)->dataset;
  const bool was_outage = dataset.streak.is_outage();
  journal_.Commit(Finished{id});
  if (was_outage) NoteEndOfOutage(dataset);
}

void Leases::NoteEndOfOutage(const DatasetState& dataset) {
  if (!dataset.streak.is_outage())
    journal_.Warn(fmt::format("the outage is over: work on {} succeeds again", dataset.name()));
}

void Leases::Release(LeaseId id) {
  const Lease& lease = *state_.FindLease(id);
  Tries tries = lease.grant.part.tries;
  if (lease.consumed == 0 && lease.reached > 0) ++tries.drops;
  journal_.Commit(Returned{id, std::move(tries)});
}

void Leases::HandBackTail(LeaseId id, uint64_t keep) {
  const uint64_t consumed = state_.FindLease(id)->consumed;
  const std::optional<uint64_t> reached = state_.FindLease(id)->reached;
  Leased shorter = state_.FindLease(id)->grant;
  keep = std::max(keep, consumed);
  if (keep == 0) return Release(id);
  if (keep >= shorter.part.run.size()) return;
  shorter.part.run.end = shorter.part.run.begin + keep;
  journal_.Commit(Returned{id, shorter.part.tries});
  journal_.Commit(shorter);
  if (consumed > 0) journal_.Commit(Progressed{id, consumed});
  if (reached) journal_.NoteReached(id, *reached);
}

void Leases::Fail(LeaseId id, SkipCause cause, std::string_view detail, Duration silence) {
  const Lease& lease = *state_.FindLease(id);
  const std::string& dataset = lease.dataset->name();
  const std::string& trainer = lease.grant.trainer;
  const std::string what =
      trainer.empty() ? std::string(detail) : fmt::format("{} (trainer {})", detail, trainer);
  if (lease.grant.positions) return Blame(journal_, lease, cause, what, silence);
  const bool lost = cause == SkipCause::kTrainerLost;
  Tries tries = lease.grant.part.tries;
  if (!lost) tries.failed_by = trainer;
  uint64_t& count = lost ? tries.losses : tries.failures;
  // An attempt that made progress is free, so preemption never uses up a task.
  const bool give_up = (lease.consumed == 0 || RIO_PLANTED_BUG(preemption_counts)) &&
                       ++count > (lost ? options_.task_lost_max : options_.task_timeout_max);
  if (give_up) {
    const std::string reason = fmt::format("attempt {} {}", tries.failures + tries.losses, what);
    journal_.Warn(fmt::format("giving up on {} task {}: {}", dataset, lease.run().task, reason));
    journal_.Commit(Skipped{dataset, {lease.rest(), cause, reason}});
  } else if (!lost && lease.rest().size() > 0) {
    journal_.Warn(
        fmt::format("{} task {} {}; it will be dispatched again", dataset, lease.run().task, what));
  }
  journal_.Commit(
      Returned{id, std::move(tries), /*failed=*/true, static_cast<uint64_t>(silence.count())});
}

void Leases::RenewDeadline(const Lease& lease) {
  if (RIO_PLANTED_BUG(leases_never_expire)) return;
  if (lease.dataset->meta.owner.empty()) deadlines_.Renew(lease.grant.lease, journal_.now());
}

void Leases::ReleaseAllOf(const Trainer& trainer) {
  for (const LeaseId id : LeasesOf(trainer)) Release(id);
}

void Leases::LoseAllOf(const Trainer& trainer, Duration silence) {
  std::vector<LeaseId> ids = LeasesOf(trainer);
  std::erase_if(ids,
                [&](LeaseId id) { return !state_.FindLease(id)->dataset->meta.owner.empty(); });
  if (ids.empty()) return;
  const std::string detail = "went silent for " + FormatDuration(options_.trainer_timeout);
  journal_.Log(fmt::format("trainer {} {}, and loses {} leases", trainer.name, detail, ids.size()));
  for (const LeaseId id : ids) Fail(id, SkipCause::kTrainerLost, detail, silence);
}

void Leases::FailExpired(absl::FunctionRef<Duration(const Trainer&)> silence_of) {
  for (int i = 0; i < kMaxExpiriesPerTick; ++i) {
    const auto id = deadlines_.PopExpired(journal_.now() - options_.task_timeout);
    if (!id) break;
    const Trainer* trainer = state_.FindLease(*id)->trainer;
    Fail(*id, SkipCause::kTimedOut, "timed out after " + FormatDuration(options_.task_timeout),
         trainer == nullptr ? Duration() : silence_of(*trainer));
  }
}

}  // namespace riomaster
