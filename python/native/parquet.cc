#include "python/native/parquet.h"

#include <fmt/format.h>

#include <atomic>

#include "base/codec.h"
#include "python/native/arrow_rows.h"
#include "python/native/callback.h"
#include "python/native/lent_file.h"

namespace riomaster::python {
namespace {

constexpr const char* kParquetModule = "riomaster._parquet";

template <class T>
const T* Unwrapped(const py::handle& capsule, const char* name) {
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw py::error_already_set();
  return static_cast<const T*>(pointer);
}

class PyarrowDecoder final : public recordio::BlockDecoder {
 public:
  PyarrowDecoder(const File& file, recordio::DecodeRange range, Columns columns, uint64_t memory)
      : file_(std::make_shared<LentFile>(file, range, memory / 4)),
        range_(std::move(range)),
        columns_(std::move(columns)) {}
  ~PyarrowDecoder() override { file_->Close(); }

  StatusOr<bool> Next(recordio::Block& block) override {
    std::vector<Batch> batches;
    size_t rows = 0;
    size_t bytes = 0;
    for (bool more = true; more && (rows == 0 || (range_.one_block && rows < *range_.records));) {
      Batch& batch = batches.emplace_back();
      const uint64_t wanted = file_->RowsAtOnce(next_rows_);
      const Status status = CallPython([&] { more = Fill(wanted, batch); });
      RIO_RETURN_IF_ERROR(file_->failure());
      RIO_RETURN_IF_ERROR(status);
      rows += batch.ends.size();
      bytes += batch.bytes.size();
      if (bytes > (range_.one_block ? range_.most_shuffled_bytes : recordio::kMaxChunkBytes)) {
        return absl::InvalidArgumentError(fmt::format(
            "offset {}: {} rows take over {} MiB: pick fewer columns, or write smaller row groups",
            range_.offset, rows, bytes >> 20));
      }
    }
    char* kept = block.bytes.Reserve(bytes);
    for (const Batch& batch : batches) {
      for (size_t begin = 0; const size_t end : batch.ends)
        block.records.emplace_back(kept + std::exchange(begin, end), kept + end);
      kept = std::ranges::copy(batch.bytes, kept).out;
    }
    return rows > 0;
  }

  uint64_t held_bytes() const override { return held_bytes_; }

 private:
  struct Batch {
    std::string bytes;
    std::vector<size_t> ends;  // Of its rows.
  };

  bool Fill(uint64_t rows, Batch& out) {
    if (!group_.object) {
      group_.object =
          py::module_::import(kParquetModule)
              .attr("RowGroup")(file_, py::bytes(file_->file().path()), *range_.records, columns_);
      held_bytes_ = group_.object.attr("held_bytes").cast<uint64_t>();
    }
    const py::tuple batch = group_.object.attr("next_batch")(rows);
    if (batch.empty()) return false;
    const auto* schema = Unwrapped<ArrowSchema>(batch[0], "arrow_schema");
    const auto* array = Unwrapped<ArrowArray>(batch[1], "arrow_array");
    const auto pickled = batch[2].cast<std::vector<bool>>();
    out.bytes.reserve(batch[3].cast<size_t>() + 32 * pickled.size() * array->length);
    next_rows_ = batch[4].cast<uint64_t>();
    PyThreadState* state = PyEval_SaveThread();
    PickleRows(*schema, *array, pickled, out.bytes, out.ends);
    PyEval_RestoreThread(state);
    return true;
  }

  const std::shared_ptr<LentFile> file_;
  const recordio::DecodeRange range_;
  const Columns columns_;
  HeldObject group_;
  uint64_t held_bytes_ = 0;
  uint64_t next_rows_ = 1;
};

// What pyarrow makes of a value, such as a time, depends on the other packages there.
std::string environment;

class PyarrowReader final : public recordio::RowReader {
 public:
  PyarrowReader(Columns columns, bool mixed, uint64_t memory)
      : columns_(std::move(columns)), mixed_(mixed), memory_(memory) {}

  std::shared_ptr<const RowReader> Within(uint64_t memory) const override {
    return std::make_shared<PyarrowReader>(columns_, mixed_, memory);
  }

  bool picks_columns() const override { return columns_.has_value(); }
  std::string selection() const override { return Encode(columns_) + environment; }
  bool among_other_formats() const override { return mixed_; }

  void Load() const override {
    if (loaded_.exchange(true)) return;
    bool interrupted = false;
    CallPython([&] {
      // After Ctrl-C it tries again, and leaves the signal for the next wait.
      while (!py::reinterpret_steal<py::object>(PyImport_ImportModule(kParquetModule)) &&
             PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) {
        PyErr_Clear();
        interrupted = true;
      }
      PyErr_Clear();
    }).IgnoreError();
    if (interrupted) PyErr_SetInterrupt();
  }

  std::unique_ptr<recordio::BlockDecoder> NewDecoder(
      const File& file, const recordio::DecodeRange& range) const override {
    return std::make_unique<PyarrowDecoder>(file, range, columns_, memory_);
  }

 private:
  const Columns columns_;
  const bool mixed_;
  const uint64_t memory_;
  mutable std::atomic<bool> loaded_ = false;
};

}  // namespace

std::shared_ptr<const recordio::RowReader> PyarrowRows(Columns columns, bool mixed) {
  return std::make_shared<PyarrowReader>(std::move(columns), mixed, ~uint64_t{0});
}

void BindParquet(py::module_& module) {
  environment = py::str(
      py::module_::import("builtins").attr("ascii")(py::module_::import("sys").attr("prefix")));
  LentFile::Bind(module);
}

}  // namespace riomaster::python
