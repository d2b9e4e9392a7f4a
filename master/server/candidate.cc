#include "master/server/candidate.h"

namespace riomaster {
namespace {

// How often a master that stands by looks for datasets that trainers have defined.
constexpr Duration kPeekInterval{5000};

}  // namespace

StatusOr<Candidate::Attempt> Candidate::Campaign(const std::string& advertise) {
  RIO_RETURN_IF_ERROR(job_files_.IndexFlagDatasets());
  Attempt attempt{std::move(store_)};
  Status status = [&]() -> Status {
    if (election_) {
      RIO_ASSIGN_OR_RETURN(Election::Outcome outcome, election_->Campaign(advertise));
      attempt = {.store = std::move(outcome.term), .leader = outcome.leader};
      if (!attempt.store) return PrepareToTakeOver();
    }
    RIO_ASSIGN_OR_RETURN(const std::string stored, attempt.store ? attempt.store->Load() : "");
    RIO_ASSIGN_OR_RETURN(attempt.startup, job_files_.Attach(stored));
    return {};
  }();
  if (election_ && absl::IsUnavailable(status)) return Attempt{.outage = status};
  if (!status.ok()) return status;
  return attempt;
}

// A master that could not take over should say so now, and not when it is needed.
Status Candidate::PrepareToTakeOver() {
  if (peeked_ && (options_.data_root.empty() || Time::clock::now() - *peeked_ < kPeekInterval))
    return {};
  RIO_ASSIGN_OR_RETURN(const std::string stored, election_->Peek());
  const Status fits = job_files_.Attach(stored).status();
  // Later on, the leader may be just about to drop a dataset whose files are gone.
  return std::exchange(peeked_, Time::clock::now()) ? Status() : fits;
}

}  // namespace riomaster
