#include "cmd/files/picture_classes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "dataset/find/shard_names.h"
#include "dataset/find/splits.h"

namespace riomaster {

std::string PictureClasses::ClassOf(const std::filesystem::path& picture) const {
  return by_top_folder ? *picture.lexically_relative(folder).begin()
                       : picture.parent_path().filename();
}

StatusOr<PictureClasses> PictureClasses::Of(const std::filesystem::path& folder,
                                            const std::vector<std::string>& pictures) {
  std::vector<std::string> strays;
  std::set<std::string> tops;
  std::map<std::string, std::set<std::string>> folders;  // Those with pictures, by name.
  for (const std::filesystem::path picture : pictures) {
    const std::filesystem::path own = picture.parent_path();
    own == folder ? strays.push_back(picture)
                  : void(tops.insert(*own.lexically_relative(folder).begin()));
    folders[own.filename()].insert(own);
  }
  if (!strays.empty() && !tops.empty()) {
    return absl::InvalidArgumentError(
        "these pictures lie beside the folders of the classes, and so have none. Move them into "
        "one, or away: " +
        SomeOf(strays, strays.size()));
  }
  // As in CLASS/images/NAME.
  PictureClasses classes{folder, folders.size() == 1 && !tops.empty()};
  const bool of_splits = tops.size() > 1 && std::ranges::all_of(tops, [](const std::string& top) {
                           return SplitNamed(top).has_value();
                         });
  for (const auto& [name, paths] : folders) {
    classes.names.push_back(name);
    if (!of_splits && (paths.size() == 1 || classes.by_top_folder)) continue;
    return absl::InvalidArgumentError(fmt::format(
        "it is not clear which folders are the classes, as in {}. Pack each split by itself, with "
        "one folder in it for each class, which holds that class's pictures directly",
        SomeOf({paths.begin(), paths.end()}, paths.size())));
  }
  if (classes.by_top_folder) classes.names.assign(tops.begin(), tops.end());
  return classes;
}

std::filesystem::path TrainingFolderBeside(const std::filesystem::path& folder) {
  // An archive is often unpacked into a folder of its own name, as in test/test.
  const bool is_nested = folder.filename() == folder.parent_path().filename();
  const std::filesystem::path split = is_nested ? folder.parent_path() : folder;
  std::set<std::filesystem::path> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(split.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    const std::filesystem::path name = entry->path().filename();
    if (entry->is_directory(error) && IsTrainingSplitOf(name.native(), split.filename().native()))
      found.insert(is_directory(entry->path() / name, error) ? entry->path() / name
                                                             : entry->path());
  }
  return found.empty() ? std::filesystem::path() : *found.begin();
}

}  // namespace riomaster
