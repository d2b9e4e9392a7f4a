#include "master/core/trainers/tails.h"

#include <algorithm>
#include <cmath>

#include "master/core/trainers/lease_token.h"

namespace riomaster {
namespace {

// The trainer's share of the records that are leased.
uint64_t ShareOf(const State& state, const CoreOptions& options, const Trainer& trainer,
                 const Pass& pass, size_t idle) {
  const auto rate = static_cast<double>(trainer.rate);
  const double fraction =
      options.mode == Mode::kHeter && rate > 0
          ? rate / std::max(rate, state.roster().TotalRate())
          : 1 / static_cast<double>(std::max(state.roster().members().size(), idle + 1));
  return static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(pass.records().pending)));
}

}  // namespace

std::vector<LeaseTail> WantedTails(const State& state, const CoreOptions& options,
                                   const PollQueue& polls, const Trainer& trainer) {
  std::vector<LeaseTail> tails;
  if (polls.size() == 0) return tails;
  const std::vector<LeaseId> ids = LeasesOf(trainer);
  for (const auto& [name, dataset] : state.datasets()) {
    const size_t idle = polls.Takers(name);
    if (idle == 0 || dataset.pass.todo_parts() > 0) continue;
    std::vector<const Lease*> leases;
    uint64_t held = 0;
    for (const LeaseId id : ids) {
      if (const Lease* lease = state.FindLease(id); lease->dataset == &dataset)
        held += leases.emplace_back(lease)->rest().size();
    }
    uint64_t share = ShareOf(state, options, trainer, dataset.pass, idle);
    if (held <= share + share / 4) continue;  // Not worth reading a chunk twice.
    for (const Lease* lease : leases) {
      const uint64_t rest = lease->rest().size();
      if (rest > share) tails.push_back({TokenOf(lease->grant.lease), lease->consumed + share});
      share -= std::min(share, rest);
    }
  }
  return tails;
}

}  // namespace riomaster
