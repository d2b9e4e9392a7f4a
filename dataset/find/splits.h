#pragma once

// Tells by their names that files are of a dataset's splits, such as train and test.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "riomaster/status.h"

namespace riomaster {

// "train", "validation" or "test", if that is all that a file's or folder's name says.
std::optional<std::string_view> SplitNamed(std::string_view name);

// Whether the first name is that of the training split of the dataset that the other is a split of.
bool IsTrainingSplitOf(std::string_view train, std::string_view other);

// Refuses the files of one pattern if they are of train and of another split. Two names must be
// alike but for the split and their numbers, so train_station and test_tube are no splits.
Status CheckOneSplit(const std::vector<std::string_view>& paths);

}  // namespace riomaster
