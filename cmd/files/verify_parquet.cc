#include "cmd/files/verify_parquet.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

namespace riomaster {
namespace {

constexpr size_t kPathsInACall = 200;
constexpr int kFoundDamage = 3;
// The current folder may be the data's, so no module comes from there.
constexpr const char* kVerifyingScript = R"(
import sys
sys.path = list(filter(None, sys.path))
try:
    import pyarrow
    from riomaster._verify import verify
except ImportError:
    sys.exit(1)
sys.exit(0 if verify(sys.argv[1:]) else 3)
)";

int RunPython(std::span<const std::string> paths) {
  const char* given = std::getenv("RIOMASTER_PYTHON");
  std::vector<const char*> argv = {given != nullptr ? given : "python3", "-c", kVerifyingScript};
  for (const std::string& path : paths) argv.push_back(path.c_str());
  argv.push_back(nullptr);
  pid_t child = 0;
  int ending = 0;
  if (::posix_spawnp(&child, argv[0], nullptr, nullptr, const_cast<char**>(argv.data()), environ) !=
          0 ||
      ::waitpid(child, &ending, 0) != child)
    return 1;
  return WIFEXITED(ending) ? WEXITSTATUS(ending) : kFoundDamage;
}

}  // namespace

Status VerifyParquet(std::span<const std::string> paths) {
  Status status;
  for (size_t done = 0; done < paths.size(); done += kPathsInACall) {
    const int ending = RunPython(paths.subspan(done, std::min(kPathsInACall, paths.size() - done)));
    if (ending == kFoundDamage) {
      status = absl::DataLossError("not all Parquet files are sound");
    } else if (ending != 0) {
      return absl::FailedPreconditionError(
          paths[done] +
          ": Parquet rows are only read in Python, and the one that was tried lacks riomaster or "
          "pyarrow. Name another in RIOMASTER_PYTHON");
    }
  }
  return status;
}

}  // namespace riomaster
