#include "loader/schedule/mix_position.h"

#include <algorithm>

namespace riomaster {
namespace {

constexpr size_t kPassesCounted = 64;
constexpr size_t kMaxDamageOnATrail = size_t{1} << 20;

}  // namespace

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
  trail_.reset();
  if (!rewound) return;
  ++rewinds_;
  for (auto& [name, view] : views_) view.damaged.clear();
}

void MixPosition::SetFiles(const SourceState& source) {
  const std::lock_guard lock(mutex_);
  *state_->Find(source.name) = source;
}

void MixPosition::MoveTo(uint64_t position, MixState& state) const {
  const uint64_t before = std::exchange(state.positions, position);
  for (const auto& [name, view] : views_) {
    if (view.weight > 0) state.Find(name)->turns.back().positions += position - before;
  }
}

void MixPosition::Advance(uint64_t positions) {
  const std::lock_guard lock(mutex_);
  MoveTo(state_->positions + positions, *state_);
  CountPassedDamage();
}

void MixPosition::AddDamage(const LaneDamage& damage, bool own) {
  const std::lock_guard lock(mutex_);
  if (!trail_) return;
  damage_ahead_.insert(trail_->turn_begin + damage.position);
  CountPassedDamage();
  View& view = views_.at(damage.source);
  ++view.damaged[damage.pass];
  if (view.damaged.size() > kPassesCounted) view.damaged.erase(view.damaged.begin());
  if (own) view.Add(damage);
}

uint64_t MixPosition::DamageIn(const std::string& source, uint64_t pass) {
  const std::lock_guard lock(mutex_);
  const std::map<uint64_t, uint64_t>& damaged = views_.at(source).damaged;
  return damaged.contains(pass) ? damaged.at(pass) : 0;
}

void MixPosition::Mark(uint64_t turn_begin) {
  const std::lock_guard lock(mutex_);
  trail_ = Trail{turn_begin, state_->positions};
}

// It goes back from the latest state, which has the files of the passes in between.
std::optional<MixState> MixPosition::After(uint64_t positions) const {
  const std::lock_guard lock(mutex_);
  if (!trail_) return std::nullopt;
  MixState state = *state_;
  MoveTo(trail_->start + std::min(positions, state.positions - trail_->start), state);
  state.damaged -=
      std::ranges::count_if(trail_->damage, [&](uint64_t at) { return at >= state.positions; });
  return state;
}

void MixPosition::CountPassedDamage() {
  while (!damage_ahead_.empty() && *damage_ahead_.begin() < state_->positions) {
    ++state_->damaged;
    if (trail_->damage.size() == kMaxDamageOnATrail) trail_->damage.pop_front();
    trail_->damage.push_back(damage_ahead_.extract(damage_ahead_.begin()).value());
  }
}

std::optional<Reported::Snapshot> MixPosition::View::Get() {
  const std::lock_guard lock(mix.mutex_);
  const SourceState* source = mix.state_ ? mix.state_->Find(name) : nullptr;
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
