#include "loader/view/viewed_records.h"

#include "base/checksum.h"
#include "base/codec.h"
#include "base/hash_mix.h"
#include "loader/view/view.h"

namespace riomaster {

StatusOr<RecordCursor::Some> ViewedRecords::Read(Run range) {
  return cursor_.Read(range, client_.interrupted);
}

StatusOr<bool> ViewedRecords::IsNearby(uint64_t record) {
  constexpr double kNearbyBytes = 8 << 20;
  if (files_.indexed()) return true;
  RIO_ASSIGN_OR_RETURN(
      const LocateRecordsReply reply,
      catalog_->Locate({files_}, {{record, record + 1}}, /*read_only=*/true, client_.interrupted));
  const Task& task = reply.tasks.at(0);
  const recordio::Span& span = task.spans.at(0);
  return !span.streamed || static_cast<double>(task.skip) * static_cast<double>(span.length) <
                               kNearbyBytes * static_cast<double>(span.records);
}

Status ViewedRecords::List() {
  if (!listed_.empty() || files_.indexed()) return {};
  std::vector<File> files;
  chunks_.clear();
  for (uint64_t begin = 0; begin < files_.records;) {
    RIO_ASSIGN_OR_RETURN(const LocateRecordsReply reply,
                         catalog_->Locate({files_}, {{begin, files_.records}}, /*read_only=*/true,
                                          client_.interrupted));
    for (const Task& task : reply.tasks) {
      for (const recordio::Span& span : task.spans) {
        if (span.first_record == 0)
          files.push_back({Hash64(Encode(
              std::vector{span.format, span.variant.value_or(""), span.version.value_or("")}))});
        files.back().records += span.records;
        if (span.checksums)
          files.back().key = HashMix(files.back().key, Hash64(Encode(*span.checksums)));
        chunks_.push_back({span.records, span.length});
      }
      begin += task.records;
    }
  }
  listed_ = std::move(files);
  return {};
}

StatusOr<std::vector<ViewedRecords::File>> ViewedRecords::Files() {
  RIO_RETURN_IF_ERROR(List());
  return files_.indexed() ? std::vector<File>{{files_.fingerprint, files_.records}} : listed_;
}

StatusOr<Grouping> ViewedRecords::Divide(const ViewRule& rule, int numbers) {
  RIO_RETURN_IF_ERROR(List());
  return DivideIntoGroups(rule, files_.records, chunks_,
                          [&](Run records) -> StatusOr<std::vector<uint32_t>> {
                            RIO_RETURN_IF_ERROR(Check(client_.interrupted));
                            return ReadNumbersOf(numbers, records);
                          });
}

}  // namespace riomaster
