#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <set>
#include <span>
#include <utility>

#include "base/atomic_file.h"
#include "base/permutation.h"
#include "base/text.h"
#include "cmd/files/picture_classes.h"
#include "cmd/files/verbs.h"
#include "cmd/flags.h"
#include "dataset/find/shard_names.h"
#include "dataset/load.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/formats/tar_member.h"
#include "riomaster/options.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxPictureBytes = uint64_t{500} << 20;  // With its labels, a sample fits.

struct Picture {
  std::string path;
  std::string field;
  uint64_t bytes;
};

// In an order that mixes the classes, and is the same every time.
StatusOr<std::vector<Picture>> FindPictures(const std::string& folder,
                                            std::vector<std::string>& others) {
  const std::set<std::string> fields = {"jpg", "png",  "webp", "gif", "bmp",
                                        "tif", "tiff", "ppm",  "pgm", "avif"};
  const GlobResult found = Glob({folder});
  if (!found.problems.empty()) return absl::NotFoundError(Message(ProblemList(found.problems)));
  std::vector<Picture> pictures;
  const Permutation order(0, found.files.size());
  for (size_t i = 0; i < found.files.size(); ++i) {
    const std::string& path = found.files[order.At(i)];
    std::string field = absl::AsciiStrToLower(path.substr(path.rfind('.') + 1));
    if (field == "jpeg") field = "jpg";
    if (!fields.contains(field)) {
      others.push_back(path);
      continue;
    }
    RIO_ASSIGN_OR_RETURN(const File file, File::Open(path));
    pictures.push_back({path, field, file.size()});
  }
  if (pictures.empty()) return absl::NotFoundError(folder + ": it holds no pictures");
  return pictures;
}

StatusOr<PictureClasses> ClassesOf(const fs::path& folder, const std::vector<Picture>& pictures) {
  std::vector<std::string> paths;
  std::ranges::transform(pictures, std::back_inserter(paths), &Picture::path);
  return PictureClasses::Of(folder, paths);
}

// A split may lack a class, so it takes the numbers of the training split beside it.
StatusOr<PictureClasses> NumberClasses(const fs::path& folder,
                                       const std::vector<Picture>& pictures) {
  RIO_ASSIGN_OR_RETURN(PictureClasses classes, ClassesOf(folder, pictures));
  const fs::path train = TrainingFolderBeside(folder);
  if (train.empty() || fs::path(pictures[0].path).parent_path() == folder) return classes;
  std::vector<std::string> others;
  const StatusOr<std::vector<Picture>> of_train = FindPictures(train, others);
  if (!of_train.ok()) return classes;
  RIO_ASSIGN_OR_RETURN(const PictureClasses known, ClassesOf(train, *of_train));
  for (const std::string& name : classes.names) {
    if (std::ranges::binary_search(known.names, name)) continue;
    return absl::InvalidArgumentError(
        fmt::format("\"{1}\" is not one of the classes of {0}, so its pictures have no number. "
                    "Sort them into folders that are named as those classes",
                    train.native(), name));
  }
  classes.names = known.names;
  return classes;
}

void AddMember(const std::string& name, std::string_view data, std::string& out) {
  out.append(recordio::TarHeader(name, data.size())).append(data);
  out.append(-data.size() % recordio::kTarBlockBytes, '\0');
}

class ShardWriter {
 public:
  explicit ShardWriter(PictureClasses classes) : classes_(std::move(classes)) {}

  Status Write(const std::string& path, std::span<const Picture> pictures) {
    RIO_ASSIGN_OR_RETURN(AtomicFile out, AtomicFile::Create(path));
    for (const Picture& picture : pictures) {
      if (interrupted_()) return absl::CancelledError("interrupted; the shards are not complete");
      RIO_ASSIGN_OR_RETURN(const std::string sample, SampleOf(picture));
      RIO_RETURN_IF_ERROR(out.Append(sample));
    }
    RIO_RETURN_IF_ERROR(out.Append(std::string(2 * recordio::kTarBlockBytes, '\0')));
    return out.Commit(/*durable=*/true);
  }

 private:
  StatusOr<std::string> SampleOf(const Picture& picture) {
    RIO_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(picture.path, kMaxPictureBytes));
    if (bytes.empty() || bytes.starts_with(recordio::kLfsMagic))
      return absl::DataLossError(picture.path +
                                 ": it is empty or a Git LFS pointer, not a picture");
    const std::string key = fmt::format("{:09}.", samples_++);
    const std::string name = classes_.ClassOf(picture.path);
    const std::vector<std::string>& names = classes_.names;
    std::string sample;
    AddMember(key + picture.field, bytes, sample);
    AddMember(key + "cls", std::to_string(std::ranges::lower_bound(names, name) - names.begin()),
              sample);
    AddMember(key + "class.txt", name, sample);
    AddMember(key + "path.txt", fs::path(picture.path).lexically_relative(classes_.folder).native(),
              sample);
    return sample;
  }

  const PictureClasses classes_;
  const Interrupted interrupted_ = InterruptOnSignals();
  uint64_t samples_ = 0;
};

std::vector<std::span<const Picture>> CutIntoShards(std::span<const Picture> rest,
                                                    uint64_t shard_bytes) {
  std::vector<std::span<const Picture>> shards;
  while (!rest.empty()) {
    size_t count = 0;
    for (uint64_t bytes = 0; count < rest.size() && bytes < shard_bytes;)
      bytes += rest[count++].bytes;
    shards.push_back(rest.first(count));
    rest = rest.subspan(count);
  }
  return shards;
}

}  // namespace

Status Pictures(Arguments arguments) {
  uint64_t shard_bytes = uint64_t{256} << 20;
  const Command command{
      "FOLDER OUT\n\nPacks FOLDER/CLASS/NAME.jpg and the like into tar "
      "shards, in the new folder OUT.",
      {{"shard_bytes", "SIZE", "size of a shard's pictures (256MiB)",
        Size(shard_bytes, 1, uint64_t{1} << 40)}}};
  RIO_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ParseFlags(command, arguments));
  if (paths.size() != 2) return absl::InvalidArgumentError("give two folders; see --help");
  const std::string& out = paths[1];
  std::error_code error;
  if (fs::exists(out, error) && !fs::is_empty(out, error))
    return absl::InvalidArgumentError(out +
                                      " exists and is not empty, so nothing is written to it");
  std::vector<std::string> others;
  if (!fs::is_directory(paths[0], error))
    return absl::NotFoundError(WithoutSecrets(paths[0]) + ": it is not a folder");
  const fs::path folder = (fs::absolute(paths[0]) / "").lexically_normal().parent_path();
  RIO_ASSIGN_OR_RETURN(const std::vector<Picture> pictures, FindPictures(folder, others));
  if (!others.empty()) Warn("passing over what is not a picture: " + SomeOf(others, others.size()));
  RIO_ASSIGN_OR_RETURN(const PictureClasses found, NumberClasses(folder, pictures));
  const std::vector<std::string>& classes = found.names;

  fs::create_directories(out, error);
  if (error)
    return absl::UnavailableError(fmt::format("cannot create {}: {}", out, error.message()));
  const auto shards = CutIntoShards(pictures, shard_bytes);
  ShardWriter writer(found);
  for (size_t i = 0; i < shards.size(); ++i) {
    RIO_RETURN_IF_ERROR(
        writer.Write(fmt::format("{}/shard-{:05}-of-{:05}.tar", out, i, shards.size()), shards[i]));
  }
  return PrintLine(fmt::format("{}: {} shards, {} pictures, {} classes: {}", out, shards.size(),
                               pictures.size(), classes.size(), SomeOf(classes, classes.size())));
}

}  // namespace riomaster
