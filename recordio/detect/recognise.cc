#include "recordio/detect/recognise.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "recordio/codecs/decompress_stream.h"
#include "recordio/detect/json_shape.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/formats/tar_member.h"
#include "recordio/formats/token_layout.h"

namespace riomaster::recordio {
namespace {

// Enough for most first lines, and the start of the second.
constexpr size_t kHeadBytes = size_t{64} << 10;

Status Foreign(std::string_view what, std::string_view codec = "") {
  return absl::InvalidArgumentError(
      fmt::format("not a record file: {}it is {}",
                  codec.empty() ? "" : fmt::format("inside its {}, ", codec), what));
}

// The first bytes of a file, after `codec`.
struct Head {
  Head(const File& file, std::string_view codec_name) : codec(codec_name) {
    const auto stream = Decompress(std::make_unique<FileStream>(file), codec);
    const ByteStream::View view = stream->PeekAhead(kHeadBytes);
    bytes = view.bytes.substr(0, kHeadBytes);
    whole = view.last;
    failure = view.failure;
  }

  std::string codec;
  std::string bytes;
  bool whole;
  Status failure;
};

std::optional<Recognised> RecogniseFramed(const File& file, std::string_view start) {
  // TFRecord is first: it has no magic, so its files can start with any other format's.
  for (const FramedFormat* format :
       {&TfrecordFormat(), &PaddleFormat(), &FluidFormat(), &PyrecordioFormat(), &MxnetFormat()}) {
    if (const auto variant = format->Recognise(file, start)) {
      const bool compressed = format == &TfrecordFormat() && !variant->empty();
      return Recognised{format, *variant, compressed && Head(file, *variant).bytes.empty()};
    }
  }
  return std::nullopt;
}

// An archive without members is only its end and the padding.
bool IsEmptyTar(const File& file, const Head& head) {
  return head.whole && (head.bytes.size() == 1024 || head.bytes.size() == 10240) &&
         head.bytes.find_first_not_of('\0') == std::string::npos &&
         (file.path().ends_with(".tar") || !head.codec.empty());
}

bool EndsWithAny(std::string_view path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](std::string_view end) { return path.ends_with(end); });
}

bool IsNamedCompressedJson(std::string_view path) {
  return EndsWithAny(path, {".json.gz", ".jsonl.gz", ".json.zst", ".jsonl.zst"});
}

// Even without records, such a file has a header, an end or a footer.
bool CannotBeVague(const File& file) {
  return EndsWithAny(file.path(), {".tar", ".tar.gz", ".tgz", ".tar.zst", ".parquet"}) ||
         (file.size() == 0 && IsNamedCompressedJson(file.path()));
}

StatusOr<Recognised> RecogniseContents(const File& file, const Head& head, std::string_view asked) {
  const std::string_view bytes = head.bytes;
  if (bytes.empty() && !head.failure.ok()) return head.failure;
  if (IsTarHeader(bytes) || IsEmptyTar(file, head)) return Recognised{&TarFormat(), head.codec};
  if (head.codec.empty() && bytes.starts_with(asked == "lines" ? "PAR1\x15" : "PAR1"))
    return Recognised{&ParquetFormat()};
  if (const auto sign = KindByMagic(bytes)) return Foreign(*sign, head.codec);
  if (head.codec.empty() ? IsSnappyBlocks(file, bytes) : RecogniseFramed(file, bytes).has_value()) {
    return Foreign(head.codec.empty() ? kSnappyFile
                                      : "a TFRecord file or the like: unpack it. TFRecord is read "
                                        "plain, or in gzip or zlib",
                   head.codec);
  }
  const std::string_view text = Trim(WithoutByteOrderMark(bytes));
  if (text.empty() && head.whole) return Recognised{&JsonlFormat(), head.codec, /*vague=*/true};
  if (asked == "lines" && !text.starts_with('\0')) {
    if (EndsLinesWithCr(text)) return Foreign(kCrLines, head.codec);
    return Recognised{&LinesFormat(), head.codec};
  }
  if (head.codec.empty() && head.whole && IsNamedCompressedJson(file.path()) &&
      EndOfFirstValue(text) == text.size())
    return Foreign("one JSON value that is not compressed, as a server's error is");
  const JsonShape shape = ShapeOf(text, head.whole, file.path(), asked == "jsonl");
  if (shape.is_lines) return Recognised{&JsonlFormat(), head.codec};
  if (!shape.near_miss.empty()) return Foreign(shape.near_miss, head.codec);
  if (!head.failure.ok()) return head.failure;
  if (const auto kind = KindByName(file.path())) return Foreign(*kind, head.codec);
  return absl::InvalidArgumentError(
      fmt::format("offset 0: not a paddle, fluid, pyrecordio, mxnet, tfrecord, jsonl, tar or "
                  "parquet file{}: {}it "
                  "starts with \"{}\". {}",
                  bytes.size() < 12 ? ", or one cut short" : "",
                  head.codec.empty() ? "" : fmt::format("inside its {}, ", head.codec),
                  Printable(bytes.substr(0, 12)),
                  IsText(bytes) ? "For lines of text, give the format `lines`"
                                : "For an array of tokens, give the format `tokens:N:TYPE`"));
}

StatusOr<Recognised> Identify(const File& file, std::string_view asked) {
  if (file.size() == 0) return Recognised{&PaddleFormat(), "", /*vague=*/true};
  std::string start(std::min<uint64_t>(file.size(), 264), '\0');
  RIO_RETURN_IF_ERROR(file.Read(0, start.size(), start.data()));
  const std::optional<Recognised> framed = RecogniseFramed(file, start);
  const bool tokens = asked.starts_with("tokens:");
  // Tokens may start as gzip does.
  if (framed && !(tokens && framed->vague)) return *framed;
  const Head head(file, CodecOf(start));
  if (!tokens) return RecogniseContents(file, head, asked);

  if (!head.codec.empty() && !head.bytes.empty())
    return absl::InvalidArgumentError("it is compressed, and tokens are read in place: unpack it");
  if (start.starts_with(kLfsMagic) || start.starts_with(kZipMagic) ||
      start.starts_with(kIndexFileMagic))
    return Foreign(*KindByMagic(start));
  if (IsSound(start)) return Foreign(kSound);
  if (file.path().ends_with(".mds")) return Foreign(*KindByName(file.path()));
  if (auto other = RecogniseContents(file, head, ""); other.ok() && !other->vague) return other;
  RIO_ASSIGN_OR_RETURN(const TokenLayout layout, LayoutOfTokens(file, asked.substr(7)));
  // Wider tokens soon have a byte that no text has.
  if (layout.type->bytes > 1 && IsText(head.bytes) &&
      head.bytes.find_first_of(" \n") != std::string::npos) {
    return Foreign(fmt::format("text that starts with \"{}\", not tokens",
                               Printable(head.bytes.substr(0, 12))));
  }
  return Recognised{&TokensFormat(), layout.variant()};
}

}  // namespace

StatusOr<Recognised> Recognise(const File& file, std::string_view asked) {
  RIO_RETURN_IF_ERROR(CheckFormatOption(asked));
  StatusOr<Recognised> found = Identify(file, asked);
  RIO_RETURN_IF_ERROR(WithContext(file.path(), file.fault()));
  Status status = found.status();
  if (found.ok() && !found->vague)
    status = CheckIsAsked(found->format->name(), found->variant, asked);
  if (found.ok() && found->vague && CannotBeVague(file))
    status = absl::DataLossError("offset 0: it is cut short or broken before its first record");
  RIO_RETURN_IF_ERROR(WithContext(file.path(), status));
  return found;
}

Status CheckFormatOption(std::string_view asked) {
  if (asked == "tokens" || asked.starts_with("tokens:"))
    return ParseTokenRequest(asked.substr(std::min<size_t>(7, asked.size()))).status();
  return asked.empty() ? Status() : FormatNamed(asked).status();
}

Status CheckIsAsked(std::string_view format, std::string_view variant, std::string_view asked) {
  if (asked.empty() || asked == format) return {};
  if (TraitsOf(format).needs_variant && asked.starts_with("tokens:")) {
    RIO_ASSIGN_OR_RETURN(const TokenRequest has, ParseTokenRequest(variant));
    RIO_ASSIGN_OR_RETURN(const TokenRequest wanted, ParseTokenRequest(asked.substr(7)));
    const bool fits = has.stride == wanted.stride || (has.rows && has.stride == wanted.stride + 1);
    if (fits && (wanted.type == nullptr || wanted.type == has.type)) return {};
  }
  return absl::InvalidArgumentError(
      fmt::format("its format is {}, not {}", FormatOption(format, variant), asked));
}

}  // namespace riomaster::recordio
