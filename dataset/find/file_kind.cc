#include "dataset/find/file_kind.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "dataset/index/index_file.h"
#include "recordio/detect/json_shape.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

using recordio::Traits;
using recordio::TraitsOf;

constexpr size_t kHeadBytes = 4096;
constexpr size_t kMaxDocumentBytes = size_t{64} << 20;

std::string StartOf(const File& file, size_t size) {
  std::string bytes(std::min<uint64_t>(file.size(), size), '\0');
  return file.Read(0, bytes.size(), bytes.data()).ok() ? bytes : "";
}

bool IsOneObject(const File& file) {
  for (size_t size = kHeadBytes; size <= kMaxDocumentBytes; size *= 4) {
    const std::string start = StartOf(file, size);
    const std::string_view text = Trim(WithoutByteOrderMark(start));
    const size_t end = recordio::EndOfFirstValue(text);
    if (!text.starts_with('{') || end < text.size()) return false;
    if (size >= file.size()) return end == text.size();
  }
  return false;
}

std::string FormatOf(const MatchedFile& file) {
  return recordio::FormatOption(file.format, file.variant);
}

// What is chosen must not depend on the cache, so any other file is looked at again.
bool IndexSaysAll(const MatchedFile& file) {
  return file.index && file.index->records > 0 &&
         (!file.path.ends_with(".json") ||
          (file.index->records > 1 && !TraitsOf(file.index->format).takes_any_file));
}

void LookAt(const File& file, const recordio::IndexOptions& options, IndexCache* cache,
            MatchedFile& seen) {
  const StatusOr<recordio::Recognised> found = recordio::Recognise(file, options.format);
  seen.failure = found.status();
  seen.is_empty = file.size() == 0;
  if (found.ok()) {
    seen.format = found->format->name();
    seen.variant = found->variant;
    seen.vague = found->vague;
    if (found->format->traits().framed) return;
  }
  const std::string head = StartOf(file, kHeadBytes);
  seen.is_index_file = head.starts_with(recordio::kIndexFileMagic);
  // It saves a request. One that merely lies in a folder is usually passed over.
  if (seen.is_index_file && seen.match != Match::kLoose)
    seen.listed = std::make_shared<StatusOr<std::vector<DataFile>>>(ReadIndexFile(file));
  seen.is_text = !head.empty() && recordio::IsText(head) && !head.starts_with(recordio::kLfsMagic);
  seen.is_picture = recordio::IsPicture(head);
  seen.is_json_document = seen.path.ends_with(".json") && IsOneObject(file);
  // It saves a request. A failure shows again if the object is chosen.
  if (IsUrl(seen.path) && !seen.index && found.ok() && !found->format->traits().walked) {
    StatusOr<recordio::FileIndex> index = IndexRecognised(file, *found, options);
    if (index.ok() && cache != nullptr) cache->RememberObject(seen.path, *index, options);
    if (index.ok()) seen.index = *std::move(index);
  }
}

}  // namespace

MatchedFile FindKind(const FileList& list, size_t i, const recordio::IndexOptions& options,
                     IndexCache* cache) {
  const std::string& path = list.files[i];
  const ObjectVersion* version = list.versions.contains(path) ? &list.versions.at(path) : nullptr;
  const Matched matched = list.matches.empty() ? Matched() : list.matches[i];
  MatchedFile seen{.path = path,
                   .match = matched.match,
                   .pattern = matched.pattern,
                   .changed_ns = ChangedNs(path),
                   .is_set_aside = matched.set_aside};
  if (seen.is_set_aside) return seen;
  if (!IsUtf8(path)) {
    seen.failure = absl::FailedPreconditionError(
        path + ": the name is not UTF-8, so JSON cannot carry it; rename it");
    return seen;
  }
  if (cache != nullptr && !IsUrl(path)) seen.index = cache->Find(path, options);
  if (cache != nullptr && version != nullptr) seen.index = cache->Find(path, *version, options);
  if (IndexSaysAll(seen)) {
    seen.format = seen.index->format;
    seen.variant = seen.index->variant;
    return seen;
  }
  const StatusOr<File> file = File::Open(path);
  seen.failure = file.status();
  if (!file.ok()) return seen;
  seen.version = {file->size(), file->etag()};
  if (cache != nullptr && IsUrl(path)) seen.index = cache->Find(path, seen.version, options);
  LookAt(*file, options, cache, seen);
  if (!file->fault().ok()) seen.failure = WithContext(path, file->fault());
  return seen;
}

Status KeepOneKind(std::vector<MatchedFile>& files) {
  auto first = std::ranges::find_if(files, [](const MatchedFile& file) {
    return file.has_format() && TraitsOf(file.format).framed;
  });
  if (first == files.end()) first = std::ranges::find_if(files, &MatchedFile::has_format);
  if (first == files.end()) return {};
  const Traits traits = TraitsOf(first->format);
  for (MatchedFile& file : files) {
    // Beside framed files an empty one has no records, whatever its name.
    if (traits.framed && file.is_empty && !file.failure.ok()) {
      file.failure = Status();
      file.index = recordio::FileIndex{.format = std::string(recordio::PaddleFormat().name())};
      continue;
    }
    if (!file.failure.ok() || (file.vague && !traits.framed)) continue;
    if (TraitsOf(file.format).kind == traits.kind &&
        (!traits.needs_variant || file.variant == first->variant))
      continue;
    if (!traits.framed) {
      return absl::InvalidArgumentError(Printable(fmt::format(
          "a dataset holds one kind of record, but {} is {} and {} is {}: give a pattern that "
          "matches only one of them",
          first->path, FormatOf(*first), file.path, FormatOf(file))));
    }
    file.failure = absl::InvalidArgumentError(fmt::format(
        "{}: not a record file like the others, which are {}: it is {}, and a dataset holds one "
        "kind of record",
        file.path, first->format, FormatOf(file)));
  }
  return {};
}

}  // namespace riomaster
