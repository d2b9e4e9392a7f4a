#pragma once

// The groups of a view, and the order of their items in a pass.

#include <vector>

#include "order/pass_order.h"
#include "riomaster/checkpoint.h"

namespace riomaster {

struct Group {
  uint64_t records = 0;
  uint64_t items = 0;
  bool goes_on = false;  // It begins inside a chunk, and so is best read after the group before it.
};
BOOST_DESCRIBE_STRUCT(Group, (), (records, items, goes_on))

// A dataset's records in file order, and its items in the same.
class Groups {
 public:
  explicit Groups(const std::vector<Group>& groups);

  uint64_t size() const { return first_item_.size() - 1; }
  uint64_t items() const { return first_item_.back(); }
  Run RecordsOf(uint64_t group) const { return {first_record_[group], first_record_[group + 1]}; }
  Run ItemsOf(uint64_t group) const { return {first_item_[group], first_item_[group + 1]}; }
  // The mean of the groups that have items.
  uint64_t usual_records() const { return usual_records_; }
  // A stretch is a group with those that go on from it. A shuffle keeps it together.
  uint64_t stretches() const { return first_group_.size() - 1; }

 private:
  friend class ItemSequence;
  std::vector<uint64_t> first_record_{0};
  std::vector<uint64_t> first_item_{0};
  std::vector<uint64_t> first_group_;
  uint64_t usual_records_ = 0;
};

// The items of one pass. `groups` must outlive it.
class ItemSequence {
 public:
  // With `apart`, each group is a stretch of its own.
  ItemSequence(const Groups& groups, Order order, uint64_t pass, bool apart);

  struct Place {
    uint64_t group;
    uint64_t item;  // In the group.
  };
  Place At(uint64_t position) const;

 private:
  uint64_t FirstItemOf(uint64_t stretch) const {
    return groups_.first_item_[apart_ ? stretch : groups_.first_group_[stretch]];
  }

  const Groups& groups_;
  bool apart_;
  uint64_t stretches_;
  PassOrder order_;
  std::vector<uint64_t> starts_{0};  // By slot.
};

}  // namespace riomaster
