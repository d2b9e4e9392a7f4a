#include "riomaster/dataset_identity.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tuple>
#include <vector>

namespace riomaster {

bool DatasetIdentity::operator==(const DatasetIdentity& other) const {
  const auto fields = [](const DatasetIdentity& of) {
    return std::tie(of.files, of.bytes, of.records, of.fingerprint, of.chunk_bytes, of.chunks,
                    of.chunk_per_task, of.view);
  };
  return fields(*this) == fields(other) && (!content || !other.content || content == other.content);
}

DatasetIdentity DatasetIdentity::WithoutView() const {
  if (!view) return *this;
  return {files,       bytes,        view->records,        fingerprint,
          chunk_bytes, view->chunks, view->chunk_per_task, content};
}

std::string DescribeDifference(const DatasetIdentity& then, const DatasetIdentity& now) {
  if (then != now && (then.view || now.view)) {
    std::string of_files = DescribeDifference(then.WithoutView(), now.WithoutView());
    if (!of_files.empty()) return of_files;
    return then.view && now.view
               ? "it was saved with another filter, tokenizer or length, or another size for them"
               : fmt::format("it was saved {} where, pack or length",
                             then.view ? "with" : "without");
  }
  if (then != now && (then.indexed() || now.indexed())) {
    const auto describe = [](const DatasetIdentity& of) {
      return of.indexed() ? fmt::format("a length of {}", of.records) : "files";
    };
    return fmt::format("{} then, {} now", describe(then), describe(now));
  }
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view name, uint64_t DatasetIdentity::*field) {
    if (then.*field == now.*field) return;
    differences.push_back(fmt::format("{}: {} then, {} now", name, then.*field, now.*field));
  };
  compare("files", &DatasetIdentity::files);
  compare("records", &DatasetIdentity::records);
  compare("bytes", &DatasetIdentity::bytes);
  if (differences.empty() && then.fingerprint != now.fingerprint) {
    differences.emplace_back("the fingerprint: the files' contents or their order have changed");
  }
  // It is 0 if it cuts no file, so with other files it can differ though nobody has set it.
  if (differences.empty() || (then.chunk_bytes != 0 && now.chunk_bytes != 0))
    compare("--chunk_bytes", &DatasetIdentity::chunk_bytes);
  compare("chunks", &DatasetIdentity::chunks);
  compare("--chunk_per_task", &DatasetIdentity::chunk_per_task);
  if (differences.empty() && then != now)
    differences.emplace_back("the checksums: the files' contents have changed");
  return fmt::format("{}", fmt::join(differences, "; "));
}

}  // namespace riomaster
