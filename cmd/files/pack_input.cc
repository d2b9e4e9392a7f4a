#include "cmd/files/pack_input.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/descriptor.h"
#include "base/endian.h"
#include "base/text.h"
#include "recordio/codecs/decompress_stream.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/detect/recognise.h"
#include "recordio/formats/tar_member.h"

namespace riomaster {
namespace {

using recordio::kMaxChunkBytes;

// A file or pipe, read to its end. A signal ends a read with an error.
class PipeStream final : public recordio::ByteStream {
 public:
  explicit PipeStream(int fd) : ByteStream(0), fd_(fd) {}

 private:
  size_t Plausible(size_t wanted) const override {
    return std::min<uint64_t>(wanted, 65536 + read_ - offset());
  }
  StatusOr<uint64_t> Discard(uint64_t /*size*/) override { return 0; }

  StatusOr<size_t> Read(char* out, size_t size) override {
    size_t filled = 0;
    for (ssize_t got = 1; filled < size && got > 0; filled += got) {
      got = ::read(fd_, out + filled, size - filled);
      if (got < 0) return ErrnoError(absl::StatusCode::kUnavailable, "cannot read");
    }
    read_ += filled;
    return filled;
  }

  int fd_;
  uint64_t read_ = 0;
};

Status TooLong(const recordio::ByteStream& stream) {
  return stream.Damage(fmt::format("the record is over the limit of {} bytes", kMaxChunkBytes));
}

// Peeks until `delimiter` or the end of the input is in view, and returns what comes before.
StatusOr<std::string_view> PeekUntil(recordio::ByteStream& stream, std::optional<char> delimiter) {
  for (size_t wanted = 1;;) {
    RIO_ASSIGN_OR_RETURN(const std::string_view bytes, stream.Peek(wanted));
    const size_t end = delimiter ? bytes.find(*delimiter) : std::string_view::npos;
    if (end != std::string_view::npos || bytes.size() < wanted) return bytes.substr(0, end);
    if (bytes.size() > kMaxChunkBytes) return TooLong(stream);
    wanted = std::min(2 * bytes.size(), kMaxChunkBytes + 1);
  }
}

// Cutting any of these at its newlines would give garbage.
Status CheckHasLines(std::string_view head, const std::string& path) {
  if (const auto file = File::Open(path); file.ok()) {
    const auto found = recordio::Recognise(*file);
    if (found.ok() && !found->vague && !found->format->traits().text) {
      return absl::InvalidArgumentError(fmt::format(
          "it is a {} file, which has no lines. It can be read as it is", found->format->name()));
    }
  }
  if (head.starts_with("PAR1\x15") || recordio::IsTarHeader(head))
    return absl::InvalidArgumentError(
        "it is a Parquet or tar file, which has no lines. It can be read as it is");
  // Of zlib, the paddle family and MXNet. Brotli has no such start.
  const bool is_binary = std::ranges::any_of(
      std::array{"x\x01", "x\x9c", "x\xda", "\x04\x03\x02\x01", "\x0a\x23\xd7\xce"},
      [&](const char* magic) { return head.starts_with(magic); });
  if ((is_binary || path.ends_with(".br")) && !recordio::IsText(head))
    return absl::InvalidArgumentError("it is a compressed or a record file, which has no lines");
  const std::optional<std::string_view> sign = recordio::KindByMagic(head);
  return sign ? absl::InvalidArgumentError(fmt::format("it is {}", *sign)) : Status();
}

Status PackLines(std::unique_ptr<recordio::ByteStream> input, const std::string& path,
                 const RecordSink& write) {
  RIO_ASSIGN_OR_RETURN(std::string_view head, input->Peek(4));
  const std::string_view codec = recordio::CodecOf(head);
  input = recordio::Decompress(std::move(input), codec);
  recordio::ByteStream& stream = *input;
  RIO_ASSIGN_OR_RETURN(head, stream.Peek(recordio::kTarBlockBytes));
  RIO_RETURN_IF_ERROR(CheckHasLines(head, path));
  RIO_RETURN_IF_ERROR(stream.Skip(head.size() - WithoutByteOrderMark(head).size()).status());
  while (true) {
    RIO_ASSIGN_OR_RETURN(const std::string_view rest, stream.Peek(1));
    if (rest.empty()) return {};
    RIO_ASSIGN_OR_RETURN(const std::string_view line, PeekUntil(stream, '\n'));
    RIO_RETURN_IF_ERROR(write(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))));
    RIO_RETURN_IF_ERROR(stream.Skip(line.size() + 1).status());
  }
}

Status PackLengthPrefixed(recordio::ByteStream& stream, const RecordSink& write) {
  while (true) {
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream.Peek(4));
    if (bytes.empty()) return {};
    const size_t size = bytes.size() < 4 ? 0 : Load32(bytes.data());
    if (size > kMaxChunkBytes) return TooLong(stream);
    RIO_ASSIGN_OR_RETURN(bytes, stream.Peek(4 + size));
    if (bytes.size() < 4 + size) return stream.Damage("the record is cut short");
    RIO_RETURN_IF_ERROR(write(bytes.substr(4, size)));
    RIO_RETURN_IF_ERROR(stream.Skip(4 + size).status());
  }
}

Status PackWhole(recordio::ByteStream& stream, const RecordSink& write) {
  RIO_ASSIGN_OR_RETURN(const std::string_view bytes, PeekUntil(stream, std::nullopt));
  return write(bytes);
}

}  // namespace

StatusOr<InputFraming> ParseInputFraming(const std::string& text) {
  if (text == "lines") return InputFraming::kLines;
  if (text == "length_prefixed") return InputFraming::kLengthPrefixed;
  if (text == "files") return InputFraming::kFiles;
  return absl::InvalidArgumentError("expected lines, length_prefixed or files");
}

Status PackInput(const std::string& path, InputFraming framing, const RecordSink& write) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::UnavailableError(path +
                                  ": cannot read: it is a folder. `riomaster pictures FOLDER OUT` "
                                  "packs a folder of pictures");
  }
  const auto pack = [&](std::unique_ptr<recordio::ByteStream> stream) {
    return WithContext(path == "-" ? "stdin" : path,
                       framing == InputFraming::kLines   ? PackLines(std::move(stream), path, write)
                       : framing == InputFraming::kFiles ? PackWhole(*stream, write)
                                                         : PackLengthPrefixed(*stream, write));
  };
  if (IsUrl(path)) {
    RIO_ASSIGN_OR_RETURN(const File file, File::Open(path));
    file.WillRead(0, file.size());
    return pack(std::make_unique<recordio::FileStream>(file));
  }
  const Descriptor fd(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY));
  if (!fd.valid())
    return ErrnoError(absl::StatusCode::kNotFound, WithoutSecrets(path) + ": cannot open");
  return pack(std::make_unique<PipeStream>(fd.get()));
}

}  // namespace riomaster
