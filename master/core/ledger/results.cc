#include "master/core/ledger/results.h"

namespace riomaster {
namespace {

constexpr size_t kMaxResultRows = 30000;

}  // namespace

Results::Results(const std::vector<ResultRow>& rows) {
  for (const ResultRow& row : rows) Add(row);
}

void Results::Add(ResultRow row) {
  if (rows_.size() == kMaxResultRows) {
    numbers_.erase(Key(rows_.front().trainer, rows_.front().dataset, rows_.front().pass));
    rows_.pop_front();
    ++dropped_;
  }
  numbers_.emplace(Key(row.trainer, row.dataset, row.pass), dropped_ + rows_.size());
  rows_.push_back(std::move(row));
}

ResultRow& Results::Row(Trainer& trainer, const std::string& dataset, uint64_t pass,
                        uint64_t clock_ms) {
  if (trainer.row && *trainer.row >= dropped_) {
    ResultRow& last = rows_[*trainer.row - dropped_];
    if (last.pass == pass && last.dataset == dataset) return last;
  }
  const Key key(trainer.name, dataset, pass);
  if (!numbers_.contains(key))
    Add({.trainer = trainer.name, .dataset = dataset, .pass = pass, .counted_until_ms = clock_ms});
  ResultRow& row = rows_[trainer.row.emplace(numbers_.at(key)) - dropped_];
  const TrainerProfile& profile = trainer.registration.profile;
  std::tie(row.device, row.framework, row.model, row.batch_size) =
      std::tie(profile.device, profile.framework, profile.model, profile.batch_size);
  return row;
}

}  // namespace riomaster
