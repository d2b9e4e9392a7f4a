#include "loader/position.h"

#include <algorithm>

namespace riomaster {

std::optional<Position::Snapshot> Position::Get() {
  const std::lock_guard lock(mutex_);
  if (!state_) return std::nullopt;
  Settle();
  Snapshot snapshot{*state_, rewinds_};
  std::vector<riomaster::Cut>& cuts = snapshot.state.cuts;
  if (cuts.empty()) return snapshot;
  for (const SkippedRun& skipped : all_.Reached(cuts.back())) snapshot.state.AddDamage(skipped);
  if (cuts.back().consumed == 0) cuts.pop_back();
  return snapshot;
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
  for (OwnDamage& damage : unreported_) damage.skipped.run = {};  // A report may be counting them.
  ++rewinds_;
}

void Position::StartNextPass() {
  const std::lock_guard lock(mutex_);
  CloseDamage();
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
  all_.Add(damage);
  if (own) own_.Add(damage);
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
