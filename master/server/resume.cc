#include "master/server/resume.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "dataset/find/shard_names.h"
#include "dataset/growth/subset.h"

namespace riomaster {
namespace {

constexpr size_t kMostFilesNamed = 20;

Status Differs(const DatasetAdded& stored, const Dataset& found) {
  std::string text = DescribeDifference(stored.identity, IdentityOf(found));
  std::vector<std::string> lines;
  std::ranges::transform(found.left_out(), std::back_inserter(lines), &LeftOutFile::reason);
  for (const std::string& path : stored.flag_files) {
    if (!std::ranges::binary_search(found.files(), path, {}, &DataFile::path) &&
        !std::ranges::binary_search(found.left_out(), path, {}, &LeftOutFile::path)) {
      lines.push_back(Printable(path) +
                      ": the job began with it, and it is not among the files now");
    }
  }
  if (stored.flag_files.empty() && found.files().size() > stored.identity.files) {
    lines.insert(
        lines.begin(),
        fmt::format("this state does not list its {} files, and they cannot be told from the "
                    "others: move the new files away, or name only the old ones, for one start",
                    stored.identity.files));
  }
  for (size_t i = 0; i < std::min(lines.size(), kMostFilesNamed); ++i) text += "\n" + lines[i];
  if (lines.size() > kMostFilesNamed)
    text += fmt::format("\nand {} more", lines.size() - kMostFilesNamed);
  return absl::FailedPreconditionError(text);
}

// The dataset's identity would miss a change that keeps all sizes, and does not name the object.
Status CheckNoneReplaced(const DatasetAdded& stored, const Dataset& found) {
  const std::vector<std::string>& paths = stored.files.empty() ? stored.flag_files : stored.files;
  std::vector<std::string> replaced;
  for (size_t i = 0; i < std::min(paths.size(), stored.stamps.size()); ++i) {
    const auto now = std::ranges::lower_bound(found.files(), paths[i], {}, &DataFile::path);
    if (now != found.files().end() && now->path == paths[i] && stored.stamps[i] != 0 &&
        !now->index.etag.empty() && ObjectStampOf(*now) != stored.stamps[i])
      replaced.push_back(Printable(paths[i]));
  }
  if (replaced.empty()) return {};
  return absl::FailedPreconditionError("Replaced since the job began: " +
                                       SomeOf(replaced, replaced.size()));
}

}  // namespace

StatusOr<std::shared_ptr<const Dataset>> ResumeDataset(const DatasetAdded& stored,
                                                       std::shared_ptr<const Dataset> found,
                                                       bool skip_bad_files) {
  RIO_RETURN_IF_ERROR(CheckNoneReplaced(stored, *found));
  if (IdentityOf(*found) == stored.identity && found->left_out().empty() &&
      stored.lost_files.empty())
    return found;
  const auto choice = FindEarlierFiles(*found, stored.identity,
                                       stored.files.empty() ? stored.flag_files : stored.files);
  if (!choice) return Differs(stored, *found);

  // What was lost at the start stays lost, even if the file has been repaired or removed.
  std::vector<LeftOutFile> left_out = stored.lost_files;
  std::set<std::string> listed;
  for (const LeftOutFile& file : left_out) listed.insert(file.path);
  // A state of release 0.1 does not say what that was.
  const bool may_have_been_lost = stored.flag_files.empty() && skip_bad_files;
  for (LeftOutFile file : found->left_out()) {
    file.lost &= may_have_been_lost;
    if (!listed.contains(file.path)) left_out.push_back(std::move(file));
  }
  std::vector<DataFile> files;
  for (size_t i = 0; i < found->files().size(); ++i) {
    const DataFile& file = found->files()[i];
    if (std::ranges::binary_search(*choice, i)) {
      files.push_back(file);
    } else if (!listed.contains(file.path)) {
      left_out.push_back(
          {file.path,
           Printable(file.path) + ": it is new, and the job keeps the files that it began with"});
    }
  }
  auto data = std::make_shared<const Dataset>(std::move(files), found->chunk_per_task(),
                                              std::move(left_out));
  if (IdentityOf(*data) != stored.identity)
    return absl::FailedPreconditionError(DescribeDifference(stored.identity, IdentityOf(*data)));
  return data;
}

}  // namespace riomaster
