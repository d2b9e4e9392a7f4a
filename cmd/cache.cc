#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/flags.h"
#include "io/cache/local_cache.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

// Of the files in `folder` whose names end so.
StatusOr<std::string> Summarise(std::string_view what, const fs::path& folder,
                                std::string_view ending, bool clear) {
  uint64_t files = 0;
  uint64_t bytes = 0;
  std::error_code ignored;
  if (ending.empty() && fs::is_symlink(folder, ignored)) return "";  // Loaders do not follow it.
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    std::error_code error;
    const uint64_t size = file.file_size(error);
    if (error || !file.path().native().ends_with(ending)) continue;
    ++files;
    bytes += size;
    if (clear && !fs::remove(file, error) && error) {
      return absl::PermissionDeniedError(
          fmt::format("cannot remove {}: {}", file.path().native(), error.message()));
    }
  }
  return fmt::format("{}{}: {:.1f} MiB in {} files, in {}\n", clear ? "removed " : "", what,
                     static_cast<double>(bytes) / (1 << 20), files, Printable(folder.native()));
}

}  // namespace

Status ShowCache(Arguments arguments) {
  std::string given;
  bool clear = false;
  const Command command = {
      "[flags]\n\nShows what loaders keep on this machine. Clearing it only costs them time.",
      {{"clear", "", "remove all of it", Switch(clear)},
       {"cache", "DIR", "only the copies in this folder, which a loader was given", Text(given)}}};
  RIO_ASSIGN_OR_RETURN(const std::vector<std::string> others, ParseFlags(command, arguments));
  RIO_RETURN_IF_ERROR(RefuseArguments(others));
  const std::string folder = given.empty() ? CacheFolder() : given;
  if (folder.empty()) return absl::NotFoundError("there is no cache: HOME is not set");
  RIO_ASSIGN_OR_RETURN(std::string text,
                       Summarise("copies", LocalCache::FolderIn(folder), "", clear));
  if (given.empty()) {
    RIO_ASSIGN_OR_RETURN(const std::string indices, Summarise("indices", folder, ".index", clear));
    RIO_ASSIGN_OR_RETURN(const std::string measures,
                         Summarise("measures", folder + "/measures", "", clear));
    text += indices + measures;
  }
  return WriteAll(STDOUT_FILENO, text, "stdout");
}

}  // namespace riomaster
