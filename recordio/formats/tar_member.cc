#include "recordio/formats/tar_member.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace riomaster::recordio {
namespace {

constexpr uint64_t kMaxExtendedBytes = uint64_t{16} << 20;
constexpr uint64_t kMaxMemberBytes = uint64_t{1} << 56;
constexpr size_t kSizeAt = 124;
constexpr size_t kChecksumAt = 148;
constexpr size_t kTypeAt = 156;
constexpr size_t kMagicAt = 257;
constexpr size_t kPrefixAt = 345;
constexpr std::string_view kUstar{"ustar\0", 6};

std::string_view UpToNul(std::string_view field) { return field.substr(0, field.find('\0')); }

std::optional<uint64_t> ParseDecimal(std::string_view digits) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value > kMaxMemberBytes) return std::nullopt;
  return value;
}

// Octal, or GNU's binary for large sizes.
std::optional<uint64_t> ParseTarNumber(std::string_view field) {
  if (field[0] == '\x80') {
    uint64_t value = 0;
    for (const unsigned char byte : field.substr(1)) {
      if (value > kMaxMemberBytes >> 8) return std::nullopt;
      value = value << 8 | byte;
    }
    return value;
  }
  uint64_t value = 0;
  size_t at = 0;
  while (at < field.size() && field[at] == ' ') ++at;
  for (; at < field.size() && field[at] >= '0' && field[at] <= '7'; ++at)
    value = value * 8 + (field[at] - '0');
  while (at < field.size() && field[at] == ' ') ++at;
  if (at < field.size() && field[at] != '\0') return std::nullopt;
  return value;
}

// The checksum's own field counts as spaces.
uint64_t SumOfHeader(std::string_view header) {
  uint64_t sum = 8 * ' ';
  // Half a header cannot overflow 16 bits, and such a sum takes few vector instructions.
  for (const std::string_view half : {header.substr(0, 256), header.substr(256, 256)}) {
    uint16_t part = 0;
    for (size_t i = 0; i < 256; ++i) part += static_cast<uint8_t>(half[i]);
    sum += part;
  }
  for (size_t i = 0; i < 8; ++i) sum -= static_cast<uint8_t>(header[kChecksumAt + i]);
  return sum;
}

Status SparseMember() {
  return absl::DataLossError("the member is sparse: make the archive without --sparse");
}

// What extended headers say of the member after them.
struct Overrides {
  std::optional<std::string_view> path;
  std::optional<uint64_t> size;

  // Each is "LENGTH KEY=VALUE\n".
  Status AddPax(std::string_view records) {
    while (!records.empty() && records[0] != '\0') {
      const size_t space = records.find(' ');
      const size_t equals = records.find('=');
      const uint64_t length = ParseDecimal(records.substr(0, space)).value_or(0);
      if (length > records.size() || equals >= length || space > equals ||
          records[length - 1] != '\n') {
        return absl::DataLossError("the PAX header is malformed");
      }
      const std::string_view key = records.substr(space + 1, equals - space - 1);
      const std::string_view value = records.substr(equals + 1, length - equals - 2);
      if (key.starts_with("GNU.sparse.")) return SparseMember();
      if (key == "path") path = value;
      if (key == "size") size = ParseDecimal(value);
      if (key == "size" && !size) return absl::DataLossError("the PAX header's size is no number");
      records.remove_prefix(length);
    }
    return {};
  }
};

void Describe(std::string_view header, uint64_t size, const Overrides& overrides,
              TarMember& member) {
  member.path.clear();
  // GNU keeps other things there.
  if (!overrides.path && header.substr(kMagicAt).starts_with(kUstar) && header[kPrefixAt] != '\0')
    member.path.append(UpToNul(header.substr(kPrefixAt, 155))).append("/");
  member.path += overrides.path.value_or(UpToNul(header.substr(0, 100)));
  const char type = header[kTypeAt];
  const bool is_folder = type == '\0' && member.path.ends_with('/');  // As v7 marks one.
  member.regular = !is_folder && (type == '0' || type == '\0' || type == '7');
  member.link = type == '1' || type == '2';
  const bool has_no_data = is_folder || (type >= '1' && type <= '6');
  member.data_bytes = has_no_data ? 0 : overrides.size.value_or(size);
}

}  // namespace

bool IsTarHeader(std::string_view bytes) {
  if (bytes.size() < kTarBlockBytes) return false;
  const std::optional<uint64_t> checksum = ParseTarNumber(bytes.substr(kChecksumAt, 8));
  const uint64_t sum = SumOfHeader(bytes);
  if (checksum == sum) return true;
  // Some old writers add signed bytes.
  const auto is_negative = [](unsigned char byte) { return byte >= 0x80; };
  return checksum ==
         sum - 256 * std::ranges::count_if(bytes.substr(0, kTarBlockBytes), is_negative);
}

Status ParseTarMember(std::string_view bytes, TarMember& member) {
  Overrides overrides;
  member.ends_archive = member.regular = member.link = false;
  for (size_t at = 0;; at = member.stored_bytes()) {
    member.header_bytes = at + kTarBlockBytes;
    member.data_bytes = 0;
    if (member.header_bytes > bytes.size()) return {};
    const std::string_view header = bytes.substr(at, kTarBlockBytes);
    if (!IsTarHeader(header)) {
      member.ends_archive = at == 0 && header.find_first_not_of('\0') == std::string_view::npos;
      return member.ends_archive ? Status()
                                 : absl::DataLossError("the tar header's checksum does not match");
    }
    const std::optional<uint64_t> size = ParseTarNumber(header.substr(kSizeAt, 12));
    if (!size) return absl::DataLossError("the tar header's size is no number");
    const char type = header[kTypeAt];
    if (type == 'S') return SparseMember();
    if (type != 'x' && type != 'X' && type != 'L' && type != 'K') {
      Describe(header, *size, overrides, member);
      return {};
    }
    member.data_bytes = *size;
    if (member.stored_bytes() > kMaxExtendedBytes) {
      return absl::DataLossError(fmt::format("the extended headers are over the limit of {} MiB",
                                             kMaxExtendedBytes >> 20));
    }
    if (member.stored_bytes() > bytes.size()) continue;
    const std::string_view data = bytes.substr(member.header_bytes, *size);
    if (type == 'L') overrides.path = UpToNul(data);
    if (type == 'x' || type == 'X') RIO_RETURN_IF_ERROR(overrides.AddPax(data));
  }
}

std::optional<SampleField> FieldOf(const TarMember& member) {
  const std::string_view path = member.path;
  const size_t base = path.rfind('/') + 1;
  const size_t dot = path.find('.', base);
  const bool is_meta = path.starts_with("__") && path.substr(2, path.find('/') - 2).ends_with("__");
  if (!member.regular || dot == std::string_view::npos || dot == base || is_meta)
    return std::nullopt;
  SampleField field{path.substr(0, dot), std::string(path.substr(dot + 1))};
  absl::AsciiStrToLower(&field.name);
  return field;
}

std::string TarHeader(std::string_view path, uint64_t size) {
  RIO_CHECK(path.size() <= 100);
  std::string header(kTarBlockBytes, '\0');
  const auto put = [&](size_t at, std::string_view text) { header.replace(at, text.size(), text); };
  put(0, path);
  put(100, "0000644");
  put(108, "0000000");
  put(116, "0000000");
  put(kSizeAt, fmt::format("{:011o}", size));
  put(136, "00000000000");
  put(kTypeAt, "0");
  put(kMagicAt, kUstar);
  put(kMagicAt + kUstar.size(), "00");
  put(kChecksumAt, fmt::format("{:07o}", SumOfHeader(header)));
  return header;
}

}  // namespace riomaster::recordio
