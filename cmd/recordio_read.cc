#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/descriptor.h"
#include "base/text.h"
#include "cmd/format_flag.h"
#include "cmd/record_output.h"
#include "cmd/recordio.h"
#include "dataset/index_file.h"
#include "recordio/slice_reader.h"
#include "recordio/version.h"
#include "riomaster/index.h"
#include "riomaster/json.h"
#include "riomaster/options.h"
#include "riomaster/reader.h"

namespace riomaster {
namespace {

// Collects errors, so that one bad file or chunk does not hide the next.
class Problems {
 public:
  void Add(const Status& status) {
    if (!status.ok()) lines_.push_back(Printable(Message(status)));
  }
  size_t count() const { return lines_.size(); }
  Status status() const {
    return lines_.empty() ? Status()
                          : absl::DataLossError(fmt::format("{}", fmt::join(lines_, "\n")));
  }

 private:
  std::vector<std::string> lines_;
};

StatusOr<std::vector<std::string>> ParseFiles(const Command& command, Arguments arguments) {
  RIO_ASSIGN_OR_RETURN(std::vector<std::string> files, ParseFlags(command, arguments));
  if (files.empty()) return absl::InvalidArgumentError("no file given; see --help");
  return ExpandGlobs(files);
}

Status PrintIndex(const std::string& path, const recordio::FileIndex& index) {
  return PrintLine(fmt::format("{}: {}{}, {} chunks, {} records, {} bytes", path, index.format,
                               index.variant.empty() ? "" : " (" + index.variant + ")",
                               index.chunks.size(), index.records, index.size));
}

// The file itself, or those that an index file lists.
StatusOr<std::vector<DataFile>> Describe(const std::string& path,
                                         const recordio::IndexOptions& options) {
  RIO_ASSIGN_OR_RETURN(const File file, File::Open(path));
  if (IsIndexFile(file)) return ReadIndexFile(path);
  RIO_ASSIGN_OR_RETURN(recordio::FileIndex index, recordio::IndexFile(path, options));
  return std::vector<DataFile>{{path, std::move(index)}};
}

Status CatFile(const std::string& path, const std::string& format, RecordOutput& output) {
  RIO_ASSIGN_OR_RETURN(recordio::Reader reader, recordio::Reader::Open(path, {format}));
  for (recordio::Block block;;) {
    RIO_ASSIGN_OR_RETURN(const bool more, reader.Next(block));
    if (!more) return {};
    for (const std::string_view record : block.records) RIO_RETURN_IF_ERROR(output.Write(record));
  }
}

StatusOr<Task> ReadTask(const std::string& source) {
  constexpr size_t kMaxTaskBytes = size_t{256} << 20;
  RIO_ASSIGN_OR_RETURN(const std::string json, source == "-"
                                                   ? ReadAll(STDIN_FILENO, kMaxTaskBytes, "stdin")
                                                   : ReadFile(source, kMaxTaskBytes));
  RIO_ASSIGN_OR_RETURN(Task task, FromJson<Task>(json));
  if (task.spans.empty() || task.records == 0) {
    return absl::InvalidArgumentError(
        R"(it needs "spans" and "records": give one element of a reply's "tasks")");
  }
  return task;
}

Status CatTask(const std::string& source, const PathMap& path_map, RecordOutput& output) {
  const StatusOr<Task> task = ReadTask(source);
  RIO_RETURN_IF_ERROR(WithContext("--task", task.status()));
  recordio::SliceReader reader;
  RIO_RETURN_IF_ERROR(
      WithContext("--task", reader.Start(path_map.Apply(task->spans), task->skip, task->records)));
  Problems problems;
  for (recordio::Block block;;) {
    const StatusOr<bool> more = reader.Next(block);
    // With no master to ask, a damaged file is taken for the indexed one.
    if (!more.ok() && reader.found_version() &&
        recordio::HasDamage(
            reader.span().path,
            recordio::FormatOption(reader.span().format, reader.span().variant.value_or("")))) {
      reader.AcceptVersion(*reader.found_version());
      continue;
    }
    problems.Add(more.status());
    if (!more.value_or(false)) return problems.status();
    problems.Add(WithContext(fmt::format("{} records are lost", block.lost), block.damage));
    for (const std::string_view record : block.records) RIO_RETURN_IF_ERROR(output.Write(record));
  }
}

}  // namespace

Status Info(Arguments arguments) {
  recordio::IndexOptions options{.warn = Warn};
  const Command command{
      "FILE...",
      {FormatFlag(options.format),
       {"chunk_bytes", "SIZE", "size of a chunk, for formats that have none (1MiB)",
        Size(options.chunk_bytes, 1, recordio::kMaxChunkBytes)}}};
  RIO_ASSIGN_OR_RETURN(const auto files, ParseFiles(command, arguments));
  Problems problems;
  for (const std::string& path : files) {
    const StatusOr<std::vector<DataFile>> described = Describe(path, options);
    problems.Add(described.status());
    if (!described.ok()) continue;
    for (const DataFile& file : *described) RIO_RETURN_IF_ERROR(PrintIndex(file.path, file.index));
  }
  return problems.status();
}

Status Cat(Arguments arguments) {
  Framing framing = Framing::kLines;
  std::string task;
  std::string format;
  PathMap path_map;
  const Command command{
      "FILE... | --task FILE",
      {{"output", "FRAMING", "lines, or length_prefixed with a little-endian u32 (lines)",
        Into(framing, ParseFraming)},
       FormatFlag(format),
       {"task", "FILE", "print the records of the task whose JSON is in this file; - is stdin",
        Text(task)},
       {"path_map", "FROM=TO", "read the task's folder FROM at TO; may be repeated",
        [&](const std::string& rule) { return path_map.Add(rule); }}}};
  RIO_ASSIGN_OR_RETURN(const auto names, ParseFlags(command, arguments));
  RIO_ASSIGN_OR_RETURN(const auto files, ExpandGlobs(names));
  if (files.empty() == task.empty())
    return absl::InvalidArgumentError("give either files or --task; see --help");

  RecordOutput output(framing);
  Status status = task.empty() ? Status() : CatTask(task, path_map, output);
  for (auto path = files.begin(); path != files.end() && status.ok(); ++path)
    status = CatFile(*path, format, output);
  status.Update(output.Flush());
  return output.reader_left() ? absl::CancelledError("") : status;
}

Status Verify(Arguments arguments) {
  std::string format;
  RIO_ASSIGN_OR_RETURN(const auto files, ParseFiles({"FILE...", {FormatFlag(format)}}, arguments));
  Problems problems;
  recordio::Block block;
  for (const std::string& path : files) {
    const size_t before = problems.count();
    StatusOr<recordio::Reader> reader = recordio::Reader::Open(path, {format});
    problems.Add(reader.status());
    uint64_t records = 0;
    for (StatusOr<bool> more = reader.ok(); more.value_or(absl::IsDataLoss(more.status()));
         problems.Add(more.status())) {
      more = reader->Next(block);
      records += block.records.size();
    }
    if (problems.count() == before)
      RIO_RETURN_IF_ERROR(PrintLine(fmt::format("{}: ok, {} records", path, records)));
  }
  return problems.status();
}

}  // namespace riomaster
