#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "riomaster/block.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

class RowReader;

struct ReaderOptions {
  std::string format;  // As IndexOptions::format.
  // Only the Python package has one, so only it reads Parquet.
  std::shared_ptr<const RowReader> rows;
};

// Reads a file or a URL of any format from start to end, with no index.
class Reader {
 public:
  static StatusOr<Reader> Open(const std::string& path, const ReaderOptions& options = {});
  Reader(Reader&&) noexcept;
  ~Reader();

  // Fills `block` with records, or returns false at the end. Damage is an error that names the file
  // and the offset. Reading may go on after it: past the damage where the format allows that, and
  // otherwise the file ends there. After a fault of an object's storage, every call fails.
  StatusOr<bool> Next(Block& block);

  std::string_view format() const;

 private:
  struct State;
  explicit Reader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace riomaster::recordio
