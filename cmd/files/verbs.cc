#include "cmd/files/verbs.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "io/retry_budget.h"

namespace riomaster {
namespace {

template <Status (*Run)(Arguments)>
Status WarningOfRetries(Arguments arguments) {
  const RetryScope retries({.warn = Warn});
  return Run(arguments);
}

}  // namespace

std::vector<Verb> FileVerbs() {
  return {
      {"info", "show each file's format, chunks and records", WarningOfRetries<Info>},
      {"cat", "print the records of files, or of one task", WarningOfRetries<Cat>},
      {"verify", "read everything, and check every checksum", WarningOfRetries<Verify>},
      {"index", "freeze a list of files and their chunks, for a quick start",
       WarningOfRetries<Index>},
      {"pack", "make a file from lines, length-prefixed records or whole files",
       WarningOfRetries<Pack>},
      {"pictures", "pack a folder of pictures into tar shards, with their classes",
       WarningOfRetries<Pictures>},
      {"convert", "rewrite files of any format as one RecordIO file", WarningOfRetries<Convert>},
      {"generate", "make a file of numbered records", WarningOfRetries<Generate>}};
}

Status PrintLine(const std::string& line) {
  return WriteAll(STDOUT_FILENO, Printable(line) + "\n", "stdout");
}

}  // namespace riomaster
