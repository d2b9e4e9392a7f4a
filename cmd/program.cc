#include "cmd/program.h"

#include <fmt/format.h>

#include <csignal>
#include <vector>

#include "base/text.h"

namespace riomaster {

int RunProgram(std::string_view name, int argc, char** argv, Status (*run)(Arguments)) {
  // A closed pipe or a file size limit is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const Status status = run(std::vector<std::string>(argv + 1, argv + argc));
  for (const std::string& line : SplitList(Message(status), '\n')) {
    std::fputs(fmt::format("{}: {}\n", name, Printable(line)).c_str(), stderr);
  }
  return status.ok() ? 0 : 1;
}

}  // namespace riomaster
