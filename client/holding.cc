#include "client/holding.h"

#include <algorithm>

namespace riomaster {

void Holding::AddSkip(SkipReport skip) {
  const std::lock_guard lock(mutex_);
  skips_.push_back(std::move(skip));
}

LeaseProgress Holding::Progress() const {
  LeaseProgress progress{task.lease, consumed.load(std::memory_order_acquire)};
  const std::lock_guard lock(mutex_);
  progress.skipped = skips_;
  if (taken()) progress.reached = Reached();
  return progress;
}

uint64_t Holding::Reached() const {
  const int64_t begun = static_cast<int64_t>(records_) - std::max<int64_t>(unbegun, 0);
  return std::min<uint64_t>(std::max(begun, announced_.load()), records_);
}

void Holding::Blame(std::string reason) {
  const std::lock_guard lock(mutex_);
  if (taken() && (!blame_ || blame_->first != Reached()))
    blame_.emplace(Reached(), std::move(reason));
}

std::optional<std::string> Holding::Failure() const {
  const std::lock_guard lock(mutex_);
  if (!blame_ || blame_->first != Reached() || Reached() <= consumed) return std::nullopt;
  return blame_->second;
}

void Holding::Acknowledge(const LeaseProgress& progress) {
  if (progress.skipped.empty()) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(skips_, [&](const SkipReport& skip) {
    return skip.position <= progress.skipped.back().position;
  });
}

uint64_t Holding::Begin(uint64_t wanted) {
  const auto count = static_cast<int64_t>(wanted);
  return std::clamp<int64_t>(unbegun.fetch_sub(count), 0, count);
}

bool Holding::GiveUpTail(uint64_t keep) {
  const std::lock_guard lock(mutex_);
  if (!may_give_up_ || keep >= records_) return false;
  int64_t left = unbegun;
  int64_t tail = 0;
  do {
    tail = std::clamp<int64_t>(left, 0, static_cast<int64_t>(records_ - keep));
  } while (!unbegun.compare_exchange_weak(left, left - tail));
  records_ -= tail;
  return tail > 0;
}

void Holding::AllowGivingUp(bool allowed) {
  const std::lock_guard lock(mutex_);
  may_give_up_ = allowed;
}

uint64_t Holding::records() const {
  const std::lock_guard lock(mutex_);
  return records_;
}

std::optional<LeaseTail> Holding::UnreportedTail() const {
  const std::lock_guard lock(mutex_);
  if (records_ == reported_records_) return std::nullopt;
  return LeaseTail{task.lease, records_};
}

void Holding::Acknowledge(const LeaseTail& tail) {
  const std::lock_guard lock(mutex_);
  reported_records_ = std::min(reported_records_, tail.keep);
}

}  // namespace riomaster
