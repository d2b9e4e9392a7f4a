#include "riomaster/index.h"

#include <fmt/format.h>

#include "recordio/detect/recognise.h"
#include "recordio/version.h"

namespace riomaster::recordio {
namespace {

constexpr uint64_t kWalkAheadBytes = uint64_t{16} << 20;  // Many files are walked at once.

}  // namespace

StatusOr<FileIndex> IndexFile(const std::string& path, const IndexOptions& options) {
  RIO_ASSIGN_OR_RETURN(const File file, File::Open(path));
  RIO_ASSIGN_OR_RETURN(const Recognised found, Recognise(file, options.format));
  return IndexRecognised(file, found, options);
}

StatusOr<FileIndex> IndexRecognised(const File& file, const Recognised& found,
                                    const IndexOptions& options) {
  const std::string& path = file.path();
  FileIndex index{.format = std::string(found.format->name()),
                  .variant = found.variant,
                  .size = file.size(),
                  .fingerprint = file.size(),
                  .etag = file.etag()};
  // Before the walk, so that readers refuse a file that changes during it.
  const Sampled sampled = SampleFile(file, file.size());
  RIO_RETURN_IF_ERROR(WithContext(path, sampled.error));
  index.samples = sampled.samples;
  IndexBuilder builder(index, options);
  if (IsUrl(path) && index.etag.empty() && file.size() > 0) {
    builder.Warn(path +
                 ": the server gives no ETag and no time of change, so a file that is replaced "
                 "during the job may go unnoticed");
  }
  if (found.format->traits().walked) file.WillRead(0, file.size(), kWalkAheadBytes);
  const Status status = found.format->Index(file, builder);
  RIO_RETURN_IF_ERROR(WithContext(path, file.fault()));
  if (!status.ok()) {
    return Status(status.code(), fmt::format("{}: {} ({} good records come before)", path,
                                             Message(status), index.records));
  }
  // These have no checksums to tell one file from another.
  if (!found.format->traits().framed) {
    for (const uint32_t sample : index.samples)
      index.fingerprint = HashMix(index.fingerprint, sample);
  }
  if (index.chunks.capacity() > index.chunks.size() * 3 / 2) index.chunks.shrink_to_fit();
  return index;
}

}  // namespace riomaster::recordio
