#include "loader/read/index_reader.h"

namespace riomaster {

IndexReader::IndexReader(const Reading& reading, const std::vector<size_t>& parts)
    : parts_(reading.deal.parts.size()) {
  for (const size_t i : parts)
    parts_[i] = {reading.deal.parts[i], reading.sources[reading.deal.parts[i].source].name};
}

StatusOr<bool> IndexReader::Expect(Dealer::Draw draw, bool /*needed*/) {
  expected_.push_back(draw);
  return true;
}

Status IndexReader::Take(uint64_t /*position*/, LaneBatch& batch) {
  auto& [part, name, file] = parts_[expected_.front().source];
  const auto [pass, place] = part.lanes->At(expected_.front().index);
  expected_.pop_front();
  const Checkpoint& start = part.lanes->start();
  if (!file || file->pass != pass) {
    file = std::make_shared<const LaneBatch::Contents::File>(
        LaneBatch::Contents::File{"", "", name, pass, part.KeyOf(pass)});
  }
  const uint64_t index =
      start.order.shuffle ? Permutation(file->key, start.dataset.records).At(place) : place;
  batch.records.emplace_back();
  batch.contents->origins.push_back({file, index, 0, index});
  return {};
}

}  // namespace riomaster
