#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "python/native/binding.h"
#include "recordio/format.h"
#include "recordio/parquet/column_pages.h"

namespace riomaster::python {

// One row group as pyarrow reads it, from the file that is open and whose version is checked.
class LentFile {
 public:
  // `file` must last until Close(). `most_bytes` are for the pages that are in memory.
  LentFile(const File& file, recordio::DecodeRange range, uint64_t most_bytes)
      : file_(&file), range_(std::move(range)), most_bytes_(most_bytes) {}
  static void Bind(py::module_& module);

  // As ColumnPages::RowsAtOnce(), for all columns. It needs no GIL.
  uint64_t RowsAtOnce(uint64_t rows);
  // The first error of reading. pyarrow would make any look like damage.
  const Status& failure() const { return failure_; }
  const File& file() const;
  void Close();

 private:
  // A column's number, and the members of its ColumnType.
  using Column = std::tuple<size_t, std::optional<uint32_t>, uint32_t, uint32_t>;

  // Nothing unless the file has that row group.
  std::optional<py::bytes> Footer();
  // Each column may have `slack` bytes more than the footer says.
  void OpenColumns(const std::vector<Column>& columns, uint64_t split_bytes, uint64_t piece_bytes,
                   uint64_t slack);
  py::bytes Read(uint64_t offset, uint64_t size);

  const File* file_;
  const recordio::DecodeRange range_;
  const uint64_t most_bytes_;
  std::vector<recordio::ColumnChunk> chunks_;
  std::map<size_t, recordio::ColumnPages> columns_;
  Status failure_;
};

}  // namespace riomaster::python
