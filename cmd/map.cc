#include <unistd.h>

#include <cstdlib>

#include "base/descriptor.h"
#include "cmd/commands.h"

namespace riomaster {
namespace {

// The current folder may be the data's, so no module comes from there.
constexpr const char* kScript = R"(
import sys
sys.path = list(filter(None, sys.path))
try:
    from riomaster._map.command import main
except ImportError:
    sys.exit(f"riomaster: map needs the Python package, which {sys.executable} lacks. Install it, "
             "or name another Python in RIOMASTER_PYTHON")
main()
)";

}  // namespace

Status MapInPython(Arguments arguments) {
  const char* given = std::getenv("RIOMASTER_PYTHON");
  std::vector<const char*> argv = {given != nullptr ? given : "python3", "-c", kScript};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  argv.push_back(nullptr);
  ::execvp(argv[0], const_cast<char**>(argv.data()));
  return ErrnoError(absl::StatusCode::kNotFound,
                    std::string("map needs Python: cannot run ") + argv[0]);
}

}  // namespace riomaster
