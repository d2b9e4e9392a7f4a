#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "order/groups.h"
#include "order/regroup.h"

namespace riomaster {

class ViewedRecords;

// A view of one list of files, or of a dataset that is read by index.
struct View {
  ViewRule rule;
  Groups groups;
  Descriptor numbers;  // A file that begins with 4 bytes for each record.
  uint64_t digest = 0;
};

StatusOr<std::vector<uint32_t>> ReadNumbersOf(int fd, Run records);

// Runs the user's functions, and keeps their numbers. The Python package has one.
class Measurer {
 public:
  virtual ~Measurer() = default;
  // Nothing if the source has no view.
  virtual std::optional<ViewRule> RuleOf(const std::string& source) const = 0;
  // Only ever called on the thread that called the loader.
  virtual StatusOr<std::shared_ptr<const View>> Measure(
      const std::string& source, const std::shared_ptr<ViewedRecords>& records) = 0;
};

}  // namespace riomaster
