#include "master/core/ledger/roster.h"

namespace riomaster {

const Trainer* Roster::Find(const std::string& name) const {
  const auto found = trainers_.find(name);
  return found == trainers_.end() ? nullptr : &found->second;
}

void Roster::Update(const std::string& name, const Registration& registration) {
  const auto [entry, added] = trainers_.try_emplace(name, Trainer{name, registration});
  Trainer& trainer = entry->second;
  if (added) arrivals_.emplace(ArrivalOf(trainer), &trainer);
  if (!registration.wants_seat() ||
      registration.profile.nodes != trainer.registration.profile.nodes)
    Vacate(trainer);
  trainer.registration = registration;
  trainer.row.reset();
  next_arrival_ = std::max(next_arrival_, registration.joined + 1);
  if (trainer.stands_by()) standby_.emplace(ArrivalOf(trainer), &trainer);
}

void Roster::Seat(const std::string& name) {
  Trainer& trainer = At(name);
  RIO_CHECK(standby_.erase(ArrivalOf(trainer)) == 1);
  trainer.rank = members_.size();
  members_.push_back(&trainer);
  nodes_ += trainer.registration.profile.nodes;
  CountRate(trainer, 1);
  ++version_;
}

void Roster::Remove(const std::string& name) {
  Trainer& trainer = At(name);
  RIO_CHECK(trainer.leases.empty());
  Vacate(trainer);
  arrivals_.erase(ArrivalOf(trainer));
  trainers_.erase(name);
}

// Takes it from its seat or from the queue.
void Roster::Vacate(Trainer& trainer) {
  standby_.erase(ArrivalOf(trainer));
  if (!trainer.rank) return;
  CountRate(trainer, -1);
  members_[*trainer.rank] = members_.back();
  members_.back()->rank = trainer.rank;
  members_.pop_back();
  trainer.rank.reset();
  nodes_ -= trainer.registration.profile.nodes;
  ++version_;
}

void Roster::Measure(Trainer& trainer, const ResultRow& row) {
  if (row.records == 0) return;
  CountRate(trainer, -1);
  trainer.rate = std::max<uint64_t>(1, row.records * 1000000 / std::max<uint64_t>(row.busy_ms, 1));
  CountRate(trainer, 1);
}

void Roster::CountRate(const Trainer& trainer, int sign) {
  if (!trainer.rank || trainer.rate == 0) return;
  measured_members_ += sign;
  measured_rate_ += sign * trainer.rate;
}

const Trainer* Roster::FirstInLine(std::optional<uint64_t> most_nodes) const {
  for (const auto& [arrival, trainer] : standby_) {
    if (!most_nodes || trainer->registration.profile.nodes <= *most_nodes) return trainer;
  }
  return nullptr;
}

double Roster::TotalRate() const {
  if (measured_members_ == 0) return 0;
  return static_cast<double>(measured_rate_) * static_cast<double>(members_.size()) /
         static_cast<double>(measured_members_);
}

std::vector<const Trainer*> Roster::ByArrival() const {
  std::vector<const Trainer*> trainers;
  trainers.reserve(arrivals_.size());
  for (const auto& [arrival, trainer] : arrivals_) trainers.push_back(trainer);
  return trainers;
}

}  // namespace riomaster
