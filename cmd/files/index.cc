#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "base/text.h"
#include "cmd/files/verbs.h"
#include "cmd/format_flag.h"
#include "dataset/index/index_file.h"
#include "dataset/load.h"
#include "io/retry_budget.h"
#include "riomaster/options.h"

namespace riomaster {
namespace {

// Shows the progress of long work, and lets a signal end it.
StatusOr<std::shared_ptr<const Dataset>> LoadWithProgress(const FileList& list,
                                                          const LoadOptions& options,
                                                          const Interrupted& interrupted) {
  LoadProgress progress;
  auto data = std::async(std::launch::async, [&] {
    const RetryScope retries({.warn = options.warn});
    return LoadDataset(list, options, progress);
  });
  for (int ticks = 1; data.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready;
       ++ticks) {
    progress.interrupted = interrupted();
    if (ticks % 50 == 0) options.warn(Describe(progress));
  }
  return data.get();
}

}  // namespace

Status Index(Arguments arguments) {
  LoadOptions options{.warn = Warn};
  std::string output;
  const Command command{
      "GLOBS... --output FILE\n\nFILE then stands wherever the globs do.",
      {{"output", "FILE", "the index file to write", Text(output)},
       FormatFlag(options.format),
       {"chunk_bytes", "SIZE", "size of a chunk, for formats that have none (1MiB)",
        Size(options.chunk_bytes, 1, recordio::kMaxChunkBytes)},
       {"skip_bad_files", "", "leave out files that cannot be indexed, and list them",
        Switch(options.skip_bad_files)}}};
  RIO_ASSIGN_OR_RETURN(const std::vector<std::string> globs, ParseFlags(command, arguments));
  if (globs.empty() || output.empty())
    return absl::InvalidArgumentError("give globs and --output FILE; see --help");
  if (!HasFolders(output) ||
      (IsUrl(output) && (output.ends_with('/') || std::ranges::count(output, '/') < 3)))
    return absl::InvalidArgumentError(
        "--output: give a file, or an object as in s3://bucket/train.index");
  const StatusOr<File> old = File::Open(output);
  if (IsUrl(output) && !absl::IsNotFound(old.status())) RIO_RETURN_IF_ERROR(old.status());
  if (old.ok() && old->size() > 0 && !IsIndexFile(*old))
    return absl::InvalidArgumentError(output +
                                      " exists and is not an index file, so it is not replaced");

  const GlobResult found = Glob(globs);
  if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
  WarnOf(found, options);
  if (std::ranges::any_of(found.files,
                          [&](const std::string& path) { return path.starts_with(output + "/"); }))
    return absl::InvalidArgumentError("--output: " + output + " is a folder of the data");
  if (IsUrl(output) && !std::ranges::all_of(found.files, IsUrl))
    Warn("the index goes to a bucket, but names files of this machine");
  const Interrupted interrupted = InterruptOnSignals();
  const RetryScope retries({.interrupted = interrupted, .warn = Warn});
  const auto data = LoadWithProgress(found, options, interrupted);
  if (absl::IsInvalidArgument(data.status())) return absl::DataLossError(Message(data.status()));
  RIO_RETURN_IF_ERROR(data.status());
  RIO_RETURN_IF_ERROR(WriteIndexFile(output, (*data)->files()));
  return PrintLine(fmt::format("{}: {} files, {} chunks, {} records", output,
                               (*data)->files().size(), (*data)->chunks(), (*data)->records()));
}

}  // namespace riomaster
