#include "loader/mix_position.h"

#include <algorithm>

namespace riomaster {

MixPosition::MixPosition(const std::vector<MixPart>& parts) {
  for (const MixPart& part : parts) views_.try_emplace(part.name, *this, part);
}

std::optional<MixState> MixPosition::Get() {
  const std::lock_guard lock(mutex_);
  return state_;
}

void MixPosition::Set(MixState state, bool rewound) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
  damage_ahead_.clear();
  if (rewound) ++rewinds_;
}

void MixPosition::SetFiles(const MixedSource& source) {
  const std::lock_guard lock(mutex_);
  *state_->Find(source.name) = source;
}

void MixPosition::Advance(uint64_t positions) {
  const std::lock_guard lock(mutex_);
  state_->positions += positions;
  for (const auto& [name, view] : views_) {
    if (view.weight > 0) state_->Find(name)->turns.back().positions += positions;
  }
  CountPassedDamage();
}

void MixPosition::AddDamage(uint64_t position, const LaneDamage& damage, bool own) {
  const std::lock_guard lock(mutex_);
  damage_ahead_.insert(position);
  CountPassedDamage();
  if (own) views_.at(damage.source).Add(damage);
}

void MixPosition::CountPassedDamage() {
  const auto passed = damage_ahead_.lower_bound(state_->positions);
  state_->damaged += std::distance(damage_ahead_.begin(), passed);
  damage_ahead_.erase(damage_ahead_.begin(), passed);
}

std::optional<Reported::Snapshot> MixPosition::View::Get() {
  const std::lock_guard lock(mix.mutex_);
  const MixedSource* source = mix.state_ ? mix.state_->Find(name) : nullptr;
  if (source == nullptr) return std::nullopt;
  const uint64_t drawn = source->drawn();
  const auto [pass, position] = source->PositionOf(drawn);
  return Snapshot{{source->StartOf(pass), {{1, position}}}, mix.rewinds_, MixShare{weight, drawn}};
}

void MixPosition::View::Add(const LaneDamage& damage) {
  if (unreported.size() == kMaxUnreported) return;
  unreported.push_back(
      {damage.pass, damage.skipped, mix.state_->Find(name)->StartOf(damage.pass).dataset});
}

std::vector<Reported::OwnDamage> MixPosition::View::UnreportedDamage(size_t& settled) {
  const std::lock_guard lock(mix.mutex_);
  settled = std::min(unreported.size(), kMaxDamageInAReport);
  return {unreported.begin(), unreported.begin() + static_cast<ptrdiff_t>(settled)};
}

void MixPosition::View::DropReportedDamage(size_t settled) {
  const std::lock_guard lock(mix.mutex_);
  unreported.erase(unreported.begin(), unreported.begin() + static_cast<ptrdiff_t>(settled));
}

}  // namespace riomaster
