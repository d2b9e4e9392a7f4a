#include "loader/schedule/position.h"

#include <algorithm>

namespace riomaster {
namespace {

LoaderState ToSave(LoaderState state, const DamageLog& damage) {
  if (state.cuts.empty()) return state;
  for (const SkippedRun& skipped : damage.Reached(state.cuts.back())) state.AddDamage(skipped);
  if (state.cuts.back().consumed == 0) state.cuts.pop_back();
  return state;
}

}  // namespace

std::optional<Position::Snapshot> Position::Get() {
  const std::lock_guard lock(mutex_);
  if (!state_) return std::nullopt;
  Settle();
  return Snapshot{ToSave(*state_, all_), rewinds_};
}

uint64_t Position::KnownDamage() {
  const std::lock_guard lock(mutex_);
  return state_->damaged() + all_.records();
}

std::optional<std::string> Position::TakeNews() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, std::nullopt);
}

void Position::Mark(uint64_t end) {
  const std::lock_guard lock(mutex_);
  trail_ = Trail{*state_, end};
}

std::optional<LoaderState> Position::After(uint64_t positions) const {
  const std::lock_guard lock(mutex_);
  if (!trail_) return std::nullopt;
  LoaderState state = trail_->start;
  uint64_t& consumed = state.cuts.back().consumed;
  consumed += std::min(positions, trail_->end - consumed);
  return ToSave(std::move(state), trail_->damage);
}

void Position::Settle() {
  if (state_->cuts.empty()) return;
  for (const SkippedRun& skipped : all_.TakePassed(state_->cuts.back())) state_->AddDamage(skipped);
  for (SkippedRun& skipped : own_.TakePassed(state_->cuts.back())) {
    if (unreported_.size() < kMaxUnreported)
      unreported_.push_back({state_->base.pass, std::move(skipped), state_->base.dataset});
  }
  settle_at_ = 2 * all_.size() + 64;
}

void Position::CloseDamage() {
  Settle();
  if (state_->cuts.empty()) return;
  for (const SkippedRun& skipped : std::exchange(all_, {}).Reached(state_->cuts.back()))
    state_->AddDamage(skipped);
  for (SkippedRun& skipped : std::exchange(own_, {}).Reached(state_->cuts.back()))
    unreported_.push_back({state_->base.pass, std::move(skipped), state_->base.dataset});
}

void Position::Rewind(LoaderState state) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
  all_ = own_ = {};
  is_cut_ = false;
  for (OwnDamage& damage : unreported_) damage.skipped.run = {};  // A report may be counting them.
  ++rewinds_;
}

void Position::StartNextPass() {
  const std::lock_guard lock(mutex_);
  CloseDamage();
  is_cut_ = false;
  const Checkpoint& base = state_->base;
  state_ = LoaderState{.base = {base.dataset, base.order, base.pass + 1},
                       .sizes = state_->sizes,
                       .marks = state_->marks};
}

void Position::SetFiles(const FileSet& files) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(state_->base.dataset, files.identity) != files.identity) state_->sizes = {};
  state_->marks = files.marks;
}

void Position::SetSizes(const ChunkSizes& sizes) {
  const std::lock_guard lock(mutex_);
  state_->sizes = sizes;
}

void Position::Cut(uint64_t lanes) {
  const std::lock_guard lock(mutex_);
  CloseDamage();
  is_cut_ = true;
  news_.reset();
  std::vector<riomaster::Cut>& cuts = state_->cuts;
  if (!cuts.empty() && cuts.back().consumed == 0) cuts.pop_back();
  if (cuts.empty() || cuts.back().lanes != lanes) cuts.push_back({lanes});
}

void Position::Advance(uint64_t consumed) {
  const std::lock_guard lock(mutex_);
  state_->cuts.back().consumed = consumed;
}

void Position::AddDamage(const LaneDamage& damage, bool own) {
  const std::lock_guard lock(mutex_);
  if (trail_) trail_->damage.Add(damage);
  if (!is_cut_) return;
  all_.Add(damage);
  own ? own_.Add(damage) : void(news_ = damage.skipped.reason);
  if (all_.size() > settle_at_) Settle();
}

std::vector<Position::OwnDamage> Position::UnreportedDamage(size_t& settled) {
  const std::lock_guard lock(mutex_);
  settled = 0;
  if (!state_) return {};
  Settle();
  settled = std::min(unreported_.size(), kMaxDamageInAReport);
  std::vector<OwnDamage> damage(unreported_.begin(),
                                unreported_.begin() + static_cast<ptrdiff_t>(settled));
  std::erase_if(damage, [](const OwnDamage& entry) { return entry.skipped.run.size() == 0; });
  for (SkippedRun& skipped :
       state_->cuts.empty() ? std::vector<SkippedRun>() : own_.Reached(state_->cuts.back())) {
    if (damage.size() < kMaxDamageInAReport)
      damage.push_back({state_->base.pass, std::move(skipped), state_->base.dataset});
  }
  return damage;
}

void Position::DropReportedDamage(size_t settled) {
  const std::lock_guard lock(mutex_);
  unreported_.erase(unreported_.begin(), unreported_.begin() + static_cast<ptrdiff_t>(settled));
}

}  // namespace riomaster
