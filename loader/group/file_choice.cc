#include "loader/group/file_choice.h"

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/codec.h"

namespace riomaster {

void FileChoice::Rewound(std::optional<uint64_t> position) {
  Leave(/*finished=*/false);
  run_ = position.value_or(run_);
  ++rewinds_;
}

StatusOr<FileSet> FileChoice::Choose(Catalog& catalog, const std::string& name, uint64_t pass) {
  const std::string key = fmt::format("{:x}/{}/{:x}/{}/{}/{:d}", run_, rewinds_, Hash64(name), pass,
                                      options_.ranks, options_.read_only);
  const bool catalog_agrees = options_.ranks > 1 && !options_.agree;
  RIO_ASSIGN_OR_RETURN(FileSet files, catalog.ChooseFiles(catalog_agrees ? key : "", interrupted_));
  if (catalog_agrees) {
    const std::string last = std::exchange(held_[&catalog], key);
    if (!last.empty() && last != key) catalog.LeaveFiles(last, /*finished=*/true).IgnoreError();
  }
  if (options_.agree) {
    RIO_ASSIGN_OR_RETURN(const std::string agreed, options_.agree(key, Encode(files)));
    RIO_ASSIGN_OR_RETURN(files, Decode<FileSet>(agreed));
  }
  RIO_RETURN_IF_ERROR(catalog.AwaitFiles(files, interrupted_));
  return files;
}

void FileChoice::Leave(bool finished) {
  for (const auto& [catalog, key] : std::exchange(held_, {})) {
    if (!catalog->LeaveFiles(key, finished).ok()) return;  // The master forgets them in time.
  }
}

}  // namespace riomaster
