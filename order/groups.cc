#include "order/groups.h"

#include <algorithm>

namespace riomaster {

Groups::Groups(const std::vector<Group>& groups) {
  uint64_t with_items = 0;
  for (const Group& group : groups) {
    if (!group.goes_on || first_group_.empty()) first_group_.push_back(size());
    first_record_.push_back(first_record_.back() + group.records);
    first_item_.push_back(items() + group.items);
    with_items += group.items > 0 ? 1 : 0;
    usual_records_ += group.items > 0 ? group.records : 0;
  }
  first_group_.push_back(size());
  usual_records_ /= std::max<uint64_t>(1, with_items);
}

ItemSequence::ItemSequence(const Groups& groups, Order order, uint64_t pass, bool apart)
    : groups_(groups),
      apart_(apart),
      stretches_(apart ? groups.size() : groups.stretches()),
      order_(order, pass, stretches_) {
  starts_.reserve(stretches_ + 1);
  for (uint64_t slot = 0; slot < stretches_; ++slot) {
    const uint64_t stretch = order_.TaskAt(slot);
    starts_.push_back(starts_.back() + FirstItemOf(stretch + 1) - FirstItemOf(stretch));
  }
}

ItemSequence::Place ItemSequence::At(uint64_t position) const {
  const std::vector<uint64_t>& first_item = groups_.first_item_;
  const uint64_t slot = std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  const uint64_t item = FirstItemOf(order_.TaskAt(slot)) + position - starts_[slot];
  const uint64_t group = std::ranges::upper_bound(first_item, item) - first_item.begin() - 1;
  return {group, item - first_item[group]};
}

}  // namespace riomaster
