#include <fmt/format.h>

#include <filesystem>

#include "base/hash_mix.h"
#include "cmd/files/chosen_files.h"
#include "cmd/files/pack_input.h"
#include "cmd/files/verbs.h"
#include "cmd/format_flag.h"
#include "io/retry_budget.h"
#include "riomaster/options.h"
#include "riomaster/reader.h"
#include "riomaster/writer.h"

namespace riomaster {
namespace {

using recordio::kMaxChunkBytes;

// A file being written. A signal makes writes fail, so that the temporary file is removed.
class Output {
 public:
  std::vector<Flag> Flags(std::vector<Flag> flags) {
    flags.insert(flags.end(),
                 {{"compressor", "NAME", "none, snappy or gzip (snappy)",
                   Into(options_.compressor, recordio::CompressorNamed)},
                  {"chunk_bytes", "SIZE", "most bytes in a chunk, before compression (1MiB)",
                   Size(options_.chunk_bytes, 1, kMaxChunkBytes)},
                  {"chunk_records", "N", "most records in a chunk (no limit)",
                   Number(options_.chunk_records, 1, recordio::kMaxChunkRecords)}});
    return flags;
  }

  // Writes what `fill` passes to Write().
  Status Make(const std::string& path, const std::function<Status()>& fill) {
    // One slip of the arguments' order must not replace a user's input.
    if (const auto existing = File::Open(path); existing.ok()) {
      const auto found = recordio::Recognise(*existing);
      if (!found.ok() || found->format != &recordio::PaddleFormat()) {
        return absl::InvalidArgumentError(path +
                                          " exists and is not a paddle file, so it is not "
                                          "replaced; see --help for the order of arguments");
      }
    }
    interrupted_ = InterruptOnSignals();
    const RetryScope retries({.interrupted = interrupted_, .warn = Warn});
    RIO_ASSIGN_OR_RETURN(recordio::Writer writer, recordio::Writer::Create(path, options_));
    writer_ = &writer;
    const Status filled = fill();
    writer_ = nullptr;
    RIO_RETURN_IF_ERROR(Check());
    return filled.ok() ? writer.Close() : filled;
  }

  Status Write(std::string_view record) {
    RIO_RETURN_IF_ERROR(Check());
    return writer_->Write(record);
  }

 private:
  Status Check() const {
    return interrupted_() ? absl::CancelledError("interrupted; nothing was written") : Status();
  }

  recordio::WriterOptions options_;
  recordio::Writer* writer_ = nullptr;
  Interrupted interrupted_;
};

// The number, a space, and then words that compress about as text does.
void MakeRecord(uint64_t number, size_t size, std::string& record) {
  record = std::to_string(number);
  const size_t least = record.size();
  for (uint64_t state = number; record.size() < size;) {
    state = HashMix(state);
    record += ' ';
    for (uint64_t letters = HashMix(state % 64), left = 3 + letters % 8; left > 0;
         --left, letters /= 26) {
      record += static_cast<char>('a' + letters % 26);
    }
  }
  record.resize(std::max(size, least));
}

}  // namespace

Status Pack(Arguments arguments) {
  Output output;
  InputFraming framing = InputFraming::kLines;
  const Command command{
      "OUT [INPUT...]\n\nWithout inputs, or for -, it reads stdin.",
      output.Flags(
          {{"input", "FRAMING", "lines, length_prefixed, or files for one record each (lines)",
            Into(framing, ParseInputFraming)}})};
  RIO_ASSIGN_OR_RETURN(std::vector<std::string> paths, ParseFlags(command, arguments));
  if (paths.empty()) return absl::InvalidArgumentError("no output file given; see --help");
  if (paths.size() == 1) paths.emplace_back("-");
  // With the output forgotten, a glob's first match would be taken for it.
  const auto holds_records = [](const std::string& path) {
    const auto file = File::Open(path);
    const auto found = file.ok() ? recordio::Recognise(*file) : file.status();
    return found.ok() && !found->vague && found->format->traits().framed;
  };
  if (holds_records(paths[0]) && holds_records(paths[1])) {
    return absl::InvalidArgumentError(fmt::format(
        "{} is a record file, so {} is not replaced; `riomaster convert` joins record files",
        paths[1], paths[0]));
  }
  RIO_ASSIGN_OR_RETURN(const auto inputs, ExpandUrls(std::span(paths).subspan(1)));
  return output.Make(paths[0], [&]() -> Status {
    for (const std::string& path : inputs) {
      RIO_RETURN_IF_ERROR(
          PackInput(path, framing, [&](std::string_view record) { return output.Write(record); }));
    }
    return {};
  });
}

Status Generate(Arguments arguments) {
  Output output;
  uint64_t records = 1000;
  uint64_t first = 0;
  uint64_t record_bytes = 0;
  const Command command{
      "OUT\n\nEach record starts with its number in decimal.",
      output.Flags(
          {{"records", "N", "how many records (1000)", Number(records, 0, kMaxJsonInteger)},
           {"first", "N", "the number of the first (0)", Number(first, 0, kMaxJsonInteger)},
           {"record_bytes", "SIZE", "pad each with words to this size (0)",
            Size(record_bytes, 0, kMaxChunkBytes)}})};
  RIO_ASSIGN_OR_RETURN(const auto paths, ParseFlags(command, arguments));
  if (paths.size() != 1) return absl::InvalidArgumentError("give one output file; see --help");
  return output.Make(paths[0], [&]() -> Status {
    std::string record;
    for (uint64_t number = first; number < first + records; ++number) {
      MakeRecord(number, record_bytes, record);
      RIO_RETURN_IF_ERROR(output.Write(record));
    }
    return {};
  });
}

Status Convert(Arguments arguments) {
  std::string format;
  Output output;
  RIO_ASSIGN_OR_RETURN(const auto paths,
                       ParseFlags({"INPUT... OUT", output.Flags({FormatFlag(format)})}, arguments));
  if (paths.size() < 2)
    return absl::InvalidArgumentError("give input files and then the output file; see --help");
  // With the output forgotten, a glob's last match would be taken for it.
  if (std::error_code ignored; paths.size() > 2 && std::filesystem::exists(paths.back(), ignored)) {
    return absl::InvalidArgumentError(paths.back() +
                                      " exists: remove it first if it is meant to be the output");
  }
  RIO_ASSIGN_OR_RETURN(const auto inputs, ExpandUrls(std::span(paths).first(paths.size() - 1)));
  return output.Make(paths.back(), [&]() -> Status {
    recordio::Block block;
    for (const std::string& path : inputs) {
      RIO_ASSIGN_OR_RETURN(recordio::Reader reader, recordio::Reader::Open(path, {format}));
      for (bool more = true; more;) {
        RIO_ASSIGN_OR_RETURN(more, reader.Next(block));
        for (const std::string_view record : block.records)
          RIO_RETURN_IF_ERROR(output.Write(record));
      }
    }
    return {};
  });
}

}  // namespace riomaster
