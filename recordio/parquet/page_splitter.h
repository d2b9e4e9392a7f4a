#pragma once

#include <memory>
#include <optional>

#include "recordio/parquet/page_dictionary.h"
#include "recordio/parquet/run_reader.h"

namespace riomaster::recordio {

// Turns a data page into small ones, with the values in place of a dictionary's indices.
class PageSplitter {
 public:
  // `dictionary` may be null.
  static bool CanSplit(const PageHeader& header, const ColumnType& type,
                       const PageDictionary* dictionary);
  // The dictionary must outlive it.
  PageSplitter(std::unique_ptr<Scratch> page, const PageHeader& header, const ColumnType& type,
               const PageDictionary* dictionary);

  bool at_end() const { return left_ == 0; }
  // It ends once it has `bytes`.
  StatusOr<PlainPage> Next(uint64_t bytes);
  // Those that begin in the rest of the page. It needs only levels in runs, and no CanSplit().
  uint64_t CountRows() const;

 private:
  RunReader TakeLevels(const PageHeader& header, uint64_t bytes_in_v2, uint32_t max_level);

  const std::unique_ptr<Scratch> page_;
  const ColumnType type_;
  const PageDictionary* const dictionary_;  // Null unless the page has indices.
  uint64_t left_;
  ByteCursor rest_;
  RunReader repetitions_;
  RunReader definitions_;
  std::optional<RunReader> indices_;
};

}  // namespace riomaster::recordio
