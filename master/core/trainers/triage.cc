#include "master/core/trainers/triage.h"

#include <algorithm>

#include "base/planted_bug.h"
#include "master/core/rules.h"
#include "master/core/trainers/blame.h"

namespace riomaster {
namespace {

constexpr uint64_t kLeastReserve = 8;
constexpr uint64_t kMostReserve = 256;

// The last ordinary records are kept for probes, while there are suspects without a strike. Not for
// those that hang, since no trainer may be left after them.
uint64_t SpareRecords(const Pass& pass) {
  const uint64_t todo = pass.records().todo;
  const uint64_t untested = pass.untested_suspects() - pass.hung_records();
  if (untested == 0) return todo;
  const uint64_t reserve = std::min(kLeastReserve + 2 * untested, kMostReserve);
  return todo - std::min(todo, pass.suspect_records() + reserve);
}

}  // namespace

Triage::Choice Triage::Choose(const DatasetState& dataset, const Trainer* trainer, bool positions) {
  const Pass& pass = dataset.pass;
  const uint64_t spare = positions ? SpareRecords(pass) : pass.records().todo;
  const bool has_ordinary = pass.todo_parts() > 0 && spare > 0;
  std::optional<Part> suspect = pass.NextSuspect(journal_.ClockMs());
  if (!positions) return {has_ordinary, has_ordinary ? std::nullopt : suspect};
  if (RIO_PLANTED_BUG(outages_count) && suspect) return {.part = std::move(suspect)};
  bool holds_any = false;
  for (const LeaseId id : trainer->leases) {
    const Lease& lease = *journal_.state().FindLease(id);
    if (lease.dataset != &dataset) continue;
    // A suspect is the last that its trainer holds, so that nothing else shares its blame.
    if (lease.grant.part.tries.suspect) return {};
    holds_any = true;
  }
  if (dataset.streak.failures <= 1) {
    if (suspect && trainer->succeeded_at > suspect->tries.failed_at)
      return {.part = std::move(suspect)};
    // One with a strike is not worth a probe: it can wait for a success that comes anyway.
    if (!suspect || (suspect->tries.strikes > 0 && pass.todo_parts() > 0)) {
      if (!has_ordinary || spare == pass.records().todo) return {has_ordinary};
      Part part = pass.Next(trainer->name);
      part.run.end = part.run.begin + std::min(part.run.size(), spare);
      return {.part = std::move(part)};
    }
  }
  // What it holds will show whether it is sound.
  if (holds_any || !MayProbe(dataset, *trainer)) return {};
  return {.part = pass.todo_parts() > 0 ? Probe(dataset) : LastResort(dataset, *trainer, suspect)};
}

bool Triage::MayProbe(const DatasetState& dataset, const Trainer& trainer) {
  const Streak& streak = dataset.streak;
  const uint64_t now = journal_.ClockMs();
  const uint64_t last = probes_[dataset.name()].last_ms;
  const auto first = static_cast<uint64_t>(FirstBackoff(journal_.options()).count());
  if (streak.failures > 1) {
    const uint64_t pause = std::clamp((now - streak.began_ms) / 2, first / 4, first * 5);
    return now >= std::max(last, streak.last_ms) + pause + (trainer.seems_broken() ? first / 4 : 0);
  }
  // A broken trainer must not make suspects faster than the others can clear them.
  return dataset.pass.untested_suspects() <= kLeastReserve || now >= last + first / 4;
}

Part Triage::Probe(const DatasetState& dataset) {
  Probes& probes = probes_[dataset.name()];
  probes.last_ms = journal_.ClockMs();
  // Bad records often lie together, so a probe that has failed is followed by one elsewhere.
  const bool moves = dataset.streak.failures > 1;
  if (moves) probes.place = HashMix(probes.place + 1);
  Part part = dataset.pass.OrdinaryNear(probes.place);
  part.run.end -= moves ? HashMix(probes.place) % part.run.size() : 0;
  part.run.begin = part.run.end - 1;
  return part;
}

// Trainers that have other work, or have had a success, are the better judges of a suspect.
std::optional<Part> Triage::LastResort(const DatasetState& dataset, const Trainer& trainer,
                                       std::optional<Part> suspect) {
  const uint64_t now = journal_.ClockMs();
  const auto head_start = static_cast<uint64_t>(FirstBackoff(journal_.options()).count()) / 4;
  if (!suspect || !HasOnlySuspects(dataset.pass)) return std::nullopt;
  const uint64_t due = suspect->tries.not_before_ms + head_start * (trainer.seems_broken() ? 2 : 1);
  if (trainer.succeeded_at == 0 && (dataset.pass.records().pending > 0 || now < due))
    return std::nullopt;
  probes_[dataset.name()].last_ms = now;
  return suspect;
}

}  // namespace riomaster
