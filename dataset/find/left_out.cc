#include "dataset/find/left_out.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

// For a foreign file: whether it is a shard whose start is damaged or not there yet.
bool LooksLikeAShard(const File& file, const std::set<std::string>& extensions, bool framed) {
  std::string head(std::min<uint64_t>(file.size(), 32), '\0');
  if (!file.Read(0, head.size(), head.data()).ok()) return true;
  if (head.find_first_not_of('\0') == std::string::npos) return true;
  if (!extensions.contains(std::filesystem::path(file.path()).extension())) return false;
  const bool binary = std::ranges::any_of(head, [](unsigned char c) { return c < '\t'; });
  return !framed || binary || head.starts_with(recordio::kLfsMagic) || !IsUtf8(Shorten(head, 28));
}

}  // namespace

LeftOutFile DescribeBadFile(const std::string& path, const Status& failure,
                            const std::set<std::string>& extensions, bool framed) {
  LeftOutFile left_out{path, Printable(Message(failure)), /*lost=*/true};
  if (const StatusOr<File> file = File::Open(path); file.ok()) {
    left_out.bytes = file->size();
    // A file whose name is at fault may be either.
    const bool foreign = absl::IsInvalidArgument(
        absl::IsFailedPrecondition(failure) ? recordio::Recognise(*file).status() : failure);
    left_out.lost = !foreign || LooksLikeAShard(*file, extensions, framed);
  }
  return left_out;
}

}  // namespace riomaster
