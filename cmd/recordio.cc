#include "cmd/recordio.h"

#include <fmt/format.h>

#include <map>

#include "base/descriptor.h"
#include "base/text.h"
#include "cmd/flags.h"
#include "dataset/load.h"
#include "io/file.h"
#include "io/patience.h"

namespace riomaster {
namespace {

constexpr const char* kUsage = R"(usage: recordio COMMAND [flags]

  info FILE...           show each file's format, chunks and records
  cat FILE...            print the records of files, or of one task
  verify FILE...         read everything, and check every checksum
  pack OUT [INPUT...]    make a file from lines, length-prefixed records or whole files
  generate OUT           make a file of numbered records
  convert INPUT... OUT   rewrite files of any format as one paddle file
  index GLOBS... --output FILE
                         freeze a list of files and their chunks, for a quick start
  pictures FOLDER OUT    pack a folder of pictures into tar shards, with their classes

`recordio COMMAND --help` lists a command's flags.)";

Status Main(Arguments arguments) {
  const std::map<std::string, Status (*)(Arguments)> commands = {
      {"info", Info},         {"cat", Cat},         {"verify", Verify}, {"pack", Pack},
      {"generate", Generate}, {"convert", Convert}, {"index", Index},   {"pictures", Pictures}};
  const PatienceScope patience({.warn = Warn});
  if (arguments.empty()) return absl::InvalidArgumentError("no command given; see --help");
  if (const auto command = commands.find(arguments[0]); command != commands.end()) {
    return command->second(arguments.subspan(1));
  }
  RIO_RETURN_IF_ERROR(ParseFlags({kUsage}, arguments.first(1)).status());
  return absl::InvalidArgumentError(
      fmt::format("unknown command \"{}\"; see --help", arguments[0]));
}

}  // namespace

StatusOr<std::vector<std::string>> ExpandUrls(std::span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const bool may_be_glob =
        IsUrl(path) && (IsWild(path) || path.find('{') != std::string::npos || path.ends_with('/'));
    if (!may_be_glob || File::Open(path).ok()) {
      files.push_back(path);
      continue;
    }
    const GlobResult found = Glob({path});
    if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
    files.insert(files.end(), found.files.begin(), found.files.end());
  }
  return files;
}

Status PrintLine(const std::string& line) {
  return WriteAll(STDOUT_FILENO, Printable(line) + "\n", "stdout");
}

void Warn(const std::string& line) {
  WriteAll(STDERR_FILENO, "recordio: " + Printable(line) + "\n", "stderr").IgnoreError();
}

}  // namespace riomaster

int main(int argc, char** argv) {
  return riomaster::RunProgram("recordio", argc, argv, riomaster::Main);
}
