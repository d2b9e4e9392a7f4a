#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/descriptor.h"
#include "base/text.h"
#include "cmd/files/chosen_files.h"
#include "cmd/files/verbs.h"
#include "cmd/files/verify_parquet.h"
#include "cmd/format_flag.h"
#include "cmd/record_output.h"
#include "dataset/find/choice.h"
#include "recordio/detect/recognise.h"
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

// `format` is that of the command's flag.
StatusOr<ChosenFiles> ParseFiles(const Command& command, Arguments arguments,
                                 const std::string& format) {
  RIO_ASSIGN_OR_RETURN(const std::vector<std::string> files, ParseFlags(command, arguments));
  if (files.empty()) return absl::InvalidArgumentError("no file given; see --help");
  return ChooseFilesOf(files, format);
}

Status PrintIndex(const std::string& path, const recordio::FileIndex& index) {
  return PrintLine(fmt::format("{}: {}{}, {} chunks, {} records, {} bytes", path, index.format,
                               index.variant.empty() ? "" : " (" + index.variant + ")",
                               index.chunks.size(), index.records, index.size));
}

StatusOr<recordio::Reader> OpenChosen(const MatchedFile& file, const std::string& format) {
  RIO_RETURN_IF_ERROR(file.failure);
  return recordio::Reader::Open(
      file.path,
      {file.is_listed && !file.vague ? recordio::FormatOption(file.format, file.variant) : format});
}

bool IsParquet(const std::string& path, const std::string& format) {
  const StatusOr<File> file = File::Open(path);
  const auto found = file.ok() ? recordio::Recognise(*file, format) : file.status();
  return found.ok() && found->format->traits().columnar;
}

// Of a file that an index file lists.
Status CheckIsAsIndexed(const MatchedFile& file) {
  const recordio::FileIndex& then = *file.index;
  recordio::IndexOptions options{
      .format = file.vague ? "" : recordio::FormatOption(then.format, then.variant)};
  if (then.chunk_bytes > 0) options.chunk_bytes = then.chunk_bytes;
  RIO_ASSIGN_OR_RETURN(const recordio::FileIndex now, recordio::IndexFile(file.path, options));
  if (now.fingerprint == then.fingerprint &&
      (then.checksums.empty() || now.checksums == then.checksums))
    return {};
  return absl::DataLossError(file.path + ": it is not as it was when the index file was made");
}

Status CatFile(const MatchedFile& file, const std::string& format, RecordOutput& output) {
  if (file.is_listed) RIO_RETURN_IF_ERROR(CheckIsAsIndexed(file));
  RIO_ASSIGN_OR_RETURN(recordio::Reader reader, OpenChosen(file, format));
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
  RIO_ASSIGN_OR_RETURN(ChosenFiles chosen, ParseFiles(command, arguments, options.format));
  Problems problems;
  for (MatchedFile& file : chosen.files) {
    if (file.failure.ok() && !file.is_listed) {
      StatusOr<recordio::FileIndex> index = recordio::IndexFile(file.path, options);
      file.failure = index.status();
      if (index.ok()) file.index = *std::move(index);
    }
    problems.Add(file.failure);
    if (file.failure.ok()) RIO_RETURN_IF_ERROR(PrintIndex(file.path, *file.index));
  }
  problems.Add(chosen.objection);
  problems.Add(CheckTails(chosen.files, {.warn = Warn}));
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
  if (names.empty() == task.empty())
    return absl::InvalidArgumentError("give either files or --task; see --help");
  RIO_ASSIGN_OR_RETURN(const ChosenFiles chosen, ChooseFilesOf(names, format));
  RIO_RETURN_IF_ERROR(chosen.objection);

  RecordOutput output(framing);
  Status status = task.empty() ? Status() : CatTask(task, path_map, output);
  for (auto file = chosen.files.begin(); file != chosen.files.end() && status.ok(); ++file)
    status = CatFile(*file, format, output);
  status.Update(output.Flush());
  return output.reader_left() ? absl::CancelledError("") : status;
}

Status Verify(Arguments arguments) {
  std::string format;
  RIO_ASSIGN_OR_RETURN(const ChosenFiles chosen,
                       ParseFiles({"FILE...", {FormatFlag(format)}}, arguments, format));
  Problems problems;
  recordio::Block block;
  std::vector<std::string> parquet;
  for (const MatchedFile& file : chosen.files) {
    const std::string& path = file.path;
    const size_t before = problems.count();
    if (file.is_listed) problems.Add(CheckIsAsIndexed(file));
    StatusOr<recordio::Reader> reader = OpenChosen(file, format);
    if (!reader.ok() && file.failure.ok() && IsParquet(path, format)) {
      parquet.push_back(path);
      continue;
    }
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
  problems.Add(VerifyParquet(parquet));
  problems.Add(chosen.objection);
  return problems.status();
}

}  // namespace riomaster
