#include "dataset/index/shared_scan.h"

#include <fmt/format.h>

#include "riomaster/interrupt.h"

namespace riomaster {
namespace {

constexpr uint64_t kLeastSharedBytes = uint64_t{128} << 10;  // Opening reads much of a smaller one.
constexpr size_t kMostSharedEntryBytes = size_t{4} << 20;    // As torch's store takes.
constexpr std::chrono::seconds kScanSilence{15};

}  // namespace

bool SharedScan::Shares(const MatchedFile& file) const {
  return board_ != nullptr && file.version.size >= kLeastSharedBytes &&
         (file.changed_ns != 0 || !file.version.etag.empty());
}

std::string SharedScan::KeyOf(const MatchedFile& file) const {
  return fmt::format("{} {:x} {} {} {} {}", file.version.size, file.version.stamp(),
                     file.changed_ns, options_.chunk_bytes, options_.format, file.path);
}

bool SharedScan::Claim(const MatchedFile& file) {
  return !Shares(file) || board_->Add("claims " + KeyOf(file), 1).value_or(1) == 1;
}

void SharedScan::Tell(const MatchedFile& file) {
  if (!Shares(file)) return;
  const std::string& entry = cache_->EntryOf(file.path);
  const bool has_entry = file.index && entry.size() <= kMostSharedEntryBytes;
  if (board_->Set("entry " + KeyOf(file), has_entry ? entry : "-").ok())
    board_->Add("told " + KeyOf(file), 1).IgnoreError();
}

void SharedScan::Pulse() {
  Clock::time_point due = next_pulse_;
  if (board_ != nullptr && !has_told_all_ && Clock::now() >= due &&
      next_pulse_.compare_exchange_strong(due, Clock::now() + std::chrono::seconds(1)))
    board_->Add("pulses", 1).IgnoreError();
}

Status SharedScan::Await(MatchedFile& file) {
  has_told_all_ = true;
  const std::string key = KeyOf(file);
  while (board_->Add("told " + key, 0).value_or(0) == 0) {
    const int64_t pulses = board_->Add("pulses", 0).value_or(0);
    if (pulses_.exchange(pulses) != pulses) heard_ = Clock::now();
    if (Clock::now() > heard_.load() + kScanSilence) return {};
    RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(50), options_.interrupted));
  }
  cache_->Put(file.path, board_->Get("entry " + key).value_or(""));
  file.index = IsUrl(file.path) ? cache_->Find(file.path, file.version, options_)
                                : cache_->Find(file.path, options_);
  if (!file.index) cache_->Put(file.path, "");
  return {};
}

}  // namespace riomaster
