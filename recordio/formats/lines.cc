// `jsonl` and `lines`: a record is a line that is not blank, without its ending.

#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/checksum.h"
#include "base/text.h"
#include "recordio/detect/json_shape.h"
#include "recordio/formats/split_decoder.h"

namespace riomaster::recordio {
namespace {

constexpr RecordLimit kLineLimit{"line", uint64_t{256} << 20};
constexpr std::string_view kZeros{"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 16};
// Nobody can tell how many lines they have taken the place of.
constexpr std::string_view kHasZeros = "it has zeros here, as a copy that is not finished does";

constexpr std::string_view kEndsInALine =
    "it is cut short in the middle of a line: fetch it again, or take that line out. If its lines "
    "are no JSON, give the format `lines`";

bool IsBlank(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return absl::ascii_isspace(c); });
}

// Where the zeros start. A line of text may hold some, but no whole file ends with one.
size_t FindZeros(std::string_view bytes, bool last, bool json) {
  const size_t run = json ? bytes.find(kZeros) : std::string_view::npos;
  return last && bytes.ends_with('\0') ? std::min(run, bytes.find_last_not_of('\0') + 1) : run;
}

class LineSplitter final : public Splitter {
 public:
  explicit LineSplitter(bool json) : json_(json) {}

  StatusOr<size_t> Split(const ByteStream& stream, std::string_view bytes, bool last,
                         Block& block) override {
    const size_t zeros = FindZeros(bytes, last, json_);
    const bool ends = last && zeros == std::string_view::npos;
    bytes = bytes.substr(0, zeros);
    size_t used = 0;
    for (size_t at = stream.offset() == 0 ? bytes.size() - WithoutByteOrderMark(bytes).size() : 0;
         at < bytes.size();) {
      const size_t end = bytes.find('\n', at);
      if (end == std::string_view::npos && !ends) break;
      std::string_view line = bytes.substr(at, end - at);
      at += line.size() + 1;
      if (IsBlank(line)) continue;
      if (end == std::string_view::npos && json_ && JsonNesting().Add(line).open())
        return used > 0 ? StatusOr<size_t>(used)
                        : stream.Damage(kEndsInALine, at - line.size() - 1);
      if (line.back() == '\r') line.remove_suffix(1);
      block.records.push_back(line);
      used = at;
    }
    if (used == 0 && zeros != std::string_view::npos) return stream.Damage(kHasZeros, zeros);
    return ends ? bytes.size() : used;
  }

 private:
  const bool json_;
};

// The checksums of a plain file's chunks, from its bytes as they come. Where a chunk starts is only
// known once its first line has ended, and is not blank.
class ChunkSums {
 public:
  explicit ChunkSums(IndexBuilder& builder) : index_(builder.index()) {}

  // Whether a line at that offset would start a chunk.
  bool IsDue(uint64_t offset) const {
    return index_.variant.empty() &&
           (index_.chunks.empty() || offset - index_.chunks.back().offset >= index_.chunk_bytes);
  }

  void Add(std::string_view bytes) {
    if (!index_.variant.empty()) return;
    of_chunk_ = Crc32c(bytes, of_chunk_);
    if (of_line_) of_line_ = Crc32c(bytes, *of_line_);
  }

  void StartLine() {
    before_line_ = of_chunk_;
    of_line_ = 0;
  }

  // Comes after each record.
  void Follow() {
    if (!of_line_) return;
    if (index_.chunks.size() > 1) index_.checksums.push_back(before_line_);
    of_chunk_ = *std::exchange(of_line_, std::nullopt);
  }

  void Finish() {
    if (index_.variant.empty() && !index_.chunks.empty()) index_.checksums.push_back(of_chunk_);
  }

 private:
  FileIndex& index_;
  uint32_t of_chunk_ = 0;
  uint32_t before_line_ = 0;
  std::optional<uint32_t> of_line_ = 0;  // Since the start of a line that may start a chunk.
};

class Lines final : public Format {
 public:
  explicit Lines(bool json) : json_(json) {}

 private:
  std::string_view name() const override { return json_ ? "jsonl" : "lines"; }
  Traits traits() const override {
    return {.kind = Kind::kLine,
            .text = true,
            .sees_cut_json = json_,
            .takes_any_file = !json_,
            .sums_plain_chunks = true,
            .decodes_in_place = true};
  }

  // No line is kept, so a long one takes no memory.
  Status Index(const File& file, IndexBuilder& builder) const override {
    SplitIndexer indexer(file, builder);
    ByteStream& stream = indexer.stream();
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream.Peek(3));
    RIO_RETURN_IF_ERROR(stream.Skip(bytes.size() - WithoutByteOrderMark(bytes).size()).status());
    uint64_t line = stream.offset();
    uint64_t record = line;  // The last line that was not blank, which may be this one.
    bool blank = true;
    bool ends_with_zero = false;
    ChunkSums sums(builder);
    JsonNesting nesting;  // Of a line that reaches past the bytes at hand.
    while (true) {
      RIO_ASSIGN_OR_RETURN(bytes, stream.Peek(kBlockBytes));
      if (bytes.empty()) break;
      const uint64_t offset = stream.offset();
      const size_t zeros = FindZeros(bytes, /*last=*/false, json_);
      ends_with_zero = bytes.back() == '\0';
      bytes = bytes.substr(0, zeros);
      size_t summed = 0;
      for (size_t at = 0; at < bytes.size();) {
        const size_t end = std::min(bytes.find('\n', at), bytes.size());
        blank = blank && IsBlank(bytes.substr(at, end - at));
        if (!blank) record = line;
        if (offset + end - record > kLineLimit.bytes)
          return kLineLimit.Passed(stream, record - offset);
        if (end == bytes.size()) break;
        if (!blank) {
          RIO_RETURN_IF_ERROR(indexer.Add(line, offset + end - line));
          sums.Follow();
        }
        at = end + 1;
        line = offset + at;
        blank = true;
        if (!sums.IsDue(line)) continue;
        sums.Add(bytes.substr(summed, at - summed));
        sums.StartLine();
        summed = at;
      }
      sums.Add(bytes.substr(summed));
      if (line >= offset) nesting = {};
      if (json_) nesting.Add(bytes.substr(std::max(line, offset) - offset));
      if (zeros != std::string_view::npos) return stream.Damage(kHasZeros, zeros);
      RIO_RETURN_IF_ERROR(stream.Skip(bytes.size()).status());
    }
    if (ends_with_zero) return stream.Damage(kHasZeros, line - stream.offset());
    if (nesting.open()) return stream.Damage(kEndsInALine, line - stream.offset());
    if (!blank) {
      RIO_RETURN_IF_ERROR(indexer.Add(line, stream.offset() - line));
      sums.Follow();
    }
    sums.Finish();
    indexer.Finish();
    return {};
  }

  std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                           const DecodeRange& range) const override {
    return NewSplitDecoder(file, range, std::make_unique<LineSplitter>(json_), kLineLimit);
  }

  const bool json_;
};

}  // namespace

const Format& JsonlFormat() {
  static const Lines format(/*json=*/true);
  return format;
}

const Format& LinesFormat() {
  static const Lines format(/*json=*/false);
  return format;
}

}  // namespace riomaster::recordio
