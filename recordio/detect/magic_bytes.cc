#include "recordio/detect/magic_bytes.h"

#include <snappy.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/endian.h"

namespace riomaster::recordio {
namespace {

using namespace std::string_view_literals;

struct Sign {
  std::string_view bytes;
  std::string_view what;
  size_t offset = 0;
};

constexpr std::string_view kArrow =
    "an Arrow file: write it as Parquet. For a folder from Hugging Face's save_to_disk(), that is "
    "load_from_disk(FOLDER).to_parquet(OUT)";
constexpr std::string_view kUtf16 = "UTF-16 text: save it as UTF-8";

constexpr std::array kSigns = {
    Sign{kLfsMagic, "a Git LFS pointer (`git lfs pull` fetches the data)"},
    Sign{"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file"},
    Sign{"\xd9\xe1\xd9\x5c\xc2\x16\x04\xf7", "a grailbio recordio file"},
    Sign{kIndexFileMagic, "an index file: give it to a master or a loader"},
    Sign{"PAR1\x15", "a Parquet file: unpack it"},
    Sign{"PARE\x15", "an encrypted Parquet file: write it without encryption"},
    Sign{kZipMagic, "a zip archive: unpack it, or make a tar of its files"},
    Sign{"1AY&SY", "a bzip2 file: unpack it, or compress it with gzip instead", 4},
    Sign{"\xfd\x37zXZ", "an xz file: unpack it, or compress it with gzip instead"},
    Sign{"\x04\x22\x4d\x18", "an lz4 file: unpack it, or compress it with gzip instead"},
    Sign{"\x1f\x8b\x08", "gzip again: unpack it once"},
    Sign{"sNaPpY", kSnappyFile, 4},
    Sign{"\x93NUMPY", "a NumPy array: if it holds tokens, give the format `tokens:N`"},
    Sign{"ARROW1\0"sv, kArrow},
    Sign{"\xff\xff\xff\xff", kArrow},
    Sign{"\xff\xd8\xff", kPicture},
    Sign{"\x89PNG", kPicture},
    Sign{"GIF87a", kPicture},
    Sign{"GIF89a", kPicture},
    Sign{"WEBPVP8", kPicture, 8},
    Sign{"II*\0"sv, kPicture},
    Sign{"MM\0*"sv, kPicture},
    Sign{"WAVEfmt ", kSound, 8},
    Sign{"fLaC\0"sv, kSound},
    Sign{"OggS\0"sv, kSound},
    Sign{"ID3\x03", kSound},
    Sign{"ID3\x04", kSound},
    Sign{"\xff\xfe", kUtf16},
    Sign{"\xfe\xff", kUtf16},
};

}  // namespace

std::optional<std::string_view> KindByMagic(std::string_view head) {
  for (const Sign& sign : kSigns) {
    if (head.size() > sign.offset && head.substr(sign.offset).starts_with(sign.bytes))
      return sign.what;
  }
  // Its first module starts with a length, so a word such as PARENT is no match.
  if (head.starts_with("PARE") && !IsText(head)) return KindByMagic("PARE\x15");
  return std::nullopt;
}

std::optional<std::string_view> KindByName(std::string_view path) {
  const auto has = [&](std::string_view extension) {
    const size_t at = path.rfind(extension);
    return at != std::string_view::npos && (at + extension.size() == path.size() ||
                                            path.substr(at + extension.size()).starts_with(".gz") ||
                                            path.substr(at + extension.size()).starts_with(".zst"));
  };
  if (has(".csv") || has(".tsv")) {
    return "a table, whose header and quoted line breaks are no records: write it as Parquet or "
           "JSON Lines, as with pandas.read_csv(IN).to_parquet(OUT)";
  }
  if (has(".mds"))
    return "a shard of Mosaic's streaming: read it with that, and write JSON Lines, Parquet or tar";
  return has(".mp3") ? std::optional(kSound) : std::nullopt;
}

bool IsSnappyBlocks(const File& file, std::string_view head) {
  constexpr uint32_t kMaxBlockBytes = 16 << 20;
  // Hadoop puts the decoded length first.
  return std::ranges::any_of(std::array<size_t, 2>{4, 8}, [&](size_t start) {
    const uint32_t size = head.size() < start ? 0 : __builtin_bswap32(Load32(&head[start - 4]));
    if (size < 2 || size > kMaxBlockBytes || start + size > file.size()) return false;
    std::string block(size, '\0');
    return file.Read(start, size, block.data()).ok() &&
           snappy::IsValidCompressedBuffer(block.data(), size);
  });
}

bool IsPicture(std::string_view head) { return KindByMagic(head) == kPicture; }

bool IsSound(std::string_view head) { return KindByMagic(head) == kSound; }

bool IsText(std::string_view head) {
  return std::ranges::none_of(
      head, [](unsigned char c) { return c < '\b' || (c > '\r' && c < ' ' && c != '\x1b'); });
}

}  // namespace riomaster::recordio
