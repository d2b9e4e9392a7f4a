#include "cmd/files/chosen_files.h"

#include <algorithm>
#include <filesystem>

#include "cmd/program.h"
#include "dataset/find/choice.h"
#include "dataset/index/index_file.h"
#include "io/parallel.h"

namespace riomaster {
namespace {

bool LooksLikeAGlob(const std::string& path) {
  std::error_code ignored;
  return IsWild(path) || path.find('{') != std::string::npos || path.ends_with('/') ||
         std::filesystem::is_directory(path, ignored);
}

bool IsOneFile(const std::string& path) {
  const StatusOr<File> file = File::Open(path);
  // A folder of a bucket is no object, or an empty one.
  if (IsUrl(path) && HasFolders(path) &&
      (file.ok() ? file->size() == 0 : absl::IsNotFound(file.status())))
    return false;
  return file.ok() ? !IsIndexFile(*file) : !LooksLikeAGlob(path);
}

StatusOr<GlobResult> Matches(const std::string& glob) {
  GlobResult found = Glob({glob});
  if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
  return found;
}

}  // namespace

StatusOr<ChosenFiles> ChooseFilesOf(std::span<const std::string> arguments,
                                    const std::string& format) {
  const LoadOptions options{.warn = Warn, .format = format};
  ChosenFiles chosen;
  for (const std::string& argument : arguments) {
    if (IsOneFile(argument)) {
      chosen.files.push_back({argument});
      continue;
    }
    RIO_ASSIGN_OR_RETURN(const GlobResult found, Matches(argument));
    WarnOf(found, options);
    std::vector<MatchedFile> files(found.files.size());
    RIO_RETURN_IF_ERROR(ForEachInParallel(files.size(), kMaxStorageRequests, {}, [&](size_t i) {
      files[i] = FindKind(found, i, {.format = format}, nullptr);
      return Status();
    }));
    if (const Status status = ChooseAmong(files, found, options); !status.ok())
      chosen.objection.Update(absl::DataLossError(Message(status)));
    std::ranges::move(files, std::back_inserter(chosen.files));
  }
  return chosen;
}

StatusOr<std::vector<std::string>> ExpandUrls(std::span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!IsUrl(path) || !LooksLikeAGlob(path) || File::Open(path).ok()) {
      files.push_back(path);
      continue;
    }
    RIO_ASSIGN_OR_RETURN(const GlobResult found, Matches(path));
    std::ranges::copy(found.files, std::back_inserter(files));
  }
  return files;
}

}  // namespace riomaster
