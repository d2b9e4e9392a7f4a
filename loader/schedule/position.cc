#include "loader/schedule/position.h"

#include <algorithm>

namespace riomaster {
namespace {

// The count in the state stays exact past these.
constexpr size_t kMaxUnreported = 10000;
constexpr size_t kMaxDamageInAReport = 512;
// Past this, SaveAfter() no longer reaches back to the older half.
constexpr size_t kMaxDamageOnATrail = size_t{1} << 18;

void AddTo(const std::vector<LaneDamage>& damage, Schedule& schedule) {
  for (const LaneDamage& each : damage) schedule.AddDamage(each.source, each.pass, each.skipped);
}

}  // namespace

bool Position::Rewind(absl::FunctionRef<bool(Schedule&)> move) {
  const std::lock_guard lock(mutex_);
  if (!move(*schedule_)) return false;
  all_ = own_ = {};
  LeaveCut();
  for (auto& [source, unreported] : unreported_) {
    // The master counts a mix's damage only from these reports.
    if (const auto standing = schedule_->StandingOf(source); !standing || standing->mix) continue;
    for (OwnDamage& damage : unreported) damage.skipped.run = {};  // A report may be counting them.
  }
  ++rewinds_;
  return true;
}

Status Position::Cut(const std::vector<uint64_t>& lanes) {
  const std::lock_guard lock(mutex_);
  LeaveCut();
  RIO_RETURN_IF_ERROR(schedule_->Cut(lanes));
  is_cut_ = true;
  return {};
}

StatusOr<bool> Position::SetFiles(size_t source, uint64_t pass, const FileSet& files,
                                  std::optional<Run> ahead) {
  const std::lock_guard lock(mutex_);
  if (ahead && trail_ && trail_->current)
    RIO_RETURN_IF_ERROR(trail_->schedule->SetFiles(source, pass, files, ahead).status());
  return schedule_->SetFiles(source, pass, files, ahead);
}

void Position::StartNextPass() {
  const std::lock_guard lock(mutex_);
  LeaveCut();
  schedule_->StartPass(schedule_->pass() + 1);
}

std::string Position::Save() {
  const std::lock_guard lock(mutex_);
  Settle();
  const std::unique_ptr<Schedule> saved = schedule_->Clone();
  AddTo(Reached(all_), *saved);
  return saved->Save();
}

void Position::Mark() {
  const std::lock_guard lock(mutex_);
  trail_ = Trail{schedule_->Clone(), schedule_->positions().begin};
}

StatusOr<std::string> Position::SaveAfter(uint64_t positions) const {
  const std::lock_guard lock(mutex_);
  if (!trail_) return absl::FailedPreconditionError("the loader has not begun a pass");
  const std::unique_ptr<Schedule> saved = trail_->schedule->Clone();
  const auto [oldest, end] = saved->positions();
  const uint64_t position = trail_->begin + std::min(positions, end - trail_->begin);
  if (position < oldest) return absl::OutOfRangeError("too much damage has come after that step");
  saved->Advance(position);
  AddTo(trail_->damage.Reached(position), *saved);
  return saved->Save();
}

void Position::AddDamage(const LaneDamage& damage, bool own) {
  const std::lock_guard lock(mutex_);
  if (trail_) trail_->damage.Add(damage);
  if (trail_ && trail_->damage.open().size() % kMaxDamageOnATrail == 0) {
    const uint64_t middle = trail_->damage.open()[kMaxDamageOnATrail / 2].position;
    trail_->schedule->Advance(std::max(middle, trail_->schedule->positions().begin));
    AddTo(trail_->damage.TakePassed(middle), *trail_->schedule);
  }
  if (!is_cut_) return;
  all_.Add(damage);
  own ? own_.Add(damage) : void(news_[damage.source] = damage);
  if (all_.open().size() > settle_at_) Settle();
}

uint64_t Position::damaged() {
  const std::lock_guard lock(mutex_);
  uint64_t records = schedule_->damaged();
  for (const LaneDamage& damage : Reached(all_)) records += damage.skipped.run.size();
  return records;
}

uint64_t Position::DamageIn(size_t source, uint64_t pass) {
  const std::lock_guard lock(mutex_);
  uint64_t records = schedule_->DamageIn(source, pass);
  for (const LaneDamage& damage : all_.open()) {
    if (damage.source == source && damage.pass == pass) records += damage.skipped.run.size();
  }
  return records;
}

std::map<size_t, LaneDamage> Position::TakeNews() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

std::optional<Position::Report> Position::ReportOf(size_t source) {
  const std::lock_guard lock(mutex_);
  Settle();
  std::optional<Standing> standing = schedule_->StandingOf(source);
  if (!standing) return std::nullopt;
  for (const LaneDamage& damage : Reached(all_)) {
    if (damage.source == source) standing->state.AddDamage(damage.skipped);
  }
  return Report{*std::move(standing), rewinds_};
}

std::vector<Position::OwnDamage> Position::UnreportedDamage(size_t source, size_t& settled) {
  const std::lock_guard lock(mutex_);
  Settle();
  const std::deque<OwnDamage>& unreported = unreported_[source];
  settled = std::min(unreported.size(), kMaxDamageInAReport);
  std::vector<OwnDamage> damage(unreported.begin(),
                                unreported.begin() + static_cast<ptrdiff_t>(settled));
  std::erase_if(damage, [](const OwnDamage& entry) { return entry.skipped.run.size() == 0; });
  for (const LaneDamage& growing : Reached(own_)) {
    if (growing.source == source && damage.size() < kMaxDamageInAReport)
      damage.push_back(AsOwn(growing));
  }
  return damage;
}

void Position::DropReportedDamage(size_t source, size_t settled) {
  const std::lock_guard lock(mutex_);
  std::deque<OwnDamage>& unreported = unreported_[source];
  unreported.erase(unreported.begin(), unreported.begin() + static_cast<ptrdiff_t>(settled));
}

Position::OwnDamage Position::AsOwn(const LaneDamage& damage) const {
  return {damage.pass, damage.skipped, schedule_->FilesOf(damage.source, damage.pass)};
}

std::vector<LaneDamage> Position::Reached(const DamageLog& log) const {
  return log.Reached(is_cut_ ? schedule_->positions().begin : 0);
}

void Position::Settle() {
  if (all_.open().empty()) return;
  const uint64_t position = schedule_->positions().begin;
  AddTo(all_.TakePassed(position), *schedule_);
  for (const LaneDamage& damage : own_.TakePassed(position)) {
    std::deque<OwnDamage>& unreported = unreported_[damage.source];
    if (unreported.size() < kMaxUnreported) unreported.push_back(AsOwn(damage));
  }
  settle_at_ = 2 * all_.open().size() + 64;
}

void Position::LeaveCut() {
  if (!all_.open().empty()) {
    Settle();
    AddTo(Reached(std::exchange(all_, {})), *schedule_);
    for (const LaneDamage& damage : Reached(std::exchange(own_, {})))
      unreported_[damage.source].push_back(AsOwn(damage));
  }
  is_cut_ = false;
  news_.clear();
  if (trail_) trail_->current = false;
}

}  // namespace riomaster
