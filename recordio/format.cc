#include "recordio/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace riomaster::recordio {
namespace {

using namespace std::string_view_literals;

// TFRecord is first: it has no magic, so its files can start with any other format's.
std::array<const Format*, 5> Formats() {
  return {&TfrecordFormat(), &PaddleFormat(), &FluidFormat(), &PyrecordioFormat(), &MxnetFormat()};
}

struct Sign {
  size_t offset;
  std::string_view bytes;
  std::string_view name;
};

constexpr std::array kForeignSigns = {
    Sign{0, "version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the data)"},
    Sign{0, "\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"sv, "an ArrayRecord or Riegeli file"},
    Sign{0, "\xd9\xe1\xd9\x5c\xc2\x16\x04\xf7"sv, "a grailbio recordio file"},
    Sign{0, "PAR1", "a Parquet file"},
    Sign{257, "ustar", "a tar (WebDataset) archive"},
    Sign{0, "PK\x03\x04"sv, "a zip archive"},
    Sign{0, "\x1f\x8b"sv, "a gzip file, such as a tar.gz, with no TFRecord data at its start"},
};

}  // namespace

void IndexBuilder::Grow(uint64_t offset) {
  // Doubling would hold a large table twice. Aim for the final size instead.
  const auto size = static_cast<double>(index_.chunks.size());
  const double expected = size * static_cast<double>(index_.size) / static_cast<double>(offset + 1);
  index_.chunks.reserve(1 + static_cast<size_t>(std::clamp(expected * 1.2, size * 1.5, size * 32)));
}

StatusOr<const Format*> FormatNamed(std::string_view name) {
  for (const Format* format : Formats()) {
    if (format->name() == name) return format;
  }
  return absl::InvalidArgumentError(fmt::format("unknown format \"{}\"", name));
}

StatusOr<Recognised> Recognise(const File& file) {
  if (file.size() == 0) return Recognised{&PaddleFormat(), ""};
  std::string head(std::min<uint64_t>(file.size(), 264), '\0');
  RIO_RETURN_IF_ERROR(WithContext(file.path(), file.Read(0, head.size(), head.data())));
  for (const Format* format : Formats()) {
    if (auto variant = format->Recognise(file, head)) return Recognised{format, *variant};
  }
  for (const Sign& sign : kForeignSigns) {
    if (head.size() > sign.offset && head.substr(sign.offset).starts_with(sign.bytes)) {
      return absl::InvalidArgumentError(
          fmt::format("{}: not a record file: it is {}", file.path(), sign.name));
    }
  }
  return absl::InvalidArgumentError(fmt::format(
      "{}: offset 0: not a paddle, fluid, pyrecordio, mxnet or tfrecord file{}: it starts with "
      "\"{}\"",
      file.path(), head.size() < 12 ? ", or one cut short" : "", Printable(head.substr(0, 12))));
}

}  // namespace riomaster::recordio
