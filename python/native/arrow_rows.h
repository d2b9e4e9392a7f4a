#pragma once

// Turns Arrow's columns into rows, without the GIL. A row is written in pickle's encoding, so that
// whichever process gets it makes the dict with one call.

#include <cstdint>
#include <string>
#include <vector>

namespace riomaster::python {

// Arrow's C data interface fixes these two.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

// Appends each row of a valid record batch to `out`, and where it ends to `ends`. The types are
// those that _parquet.py calls plain. A column that `pickled` marks holds the opcodes of its
// values.
void PickleRows(const ArrowSchema& schema, const ArrowArray& batch,
                const std::vector<bool>& pickled, std::string& out, std::vector<size_t>& ends);

}  // namespace riomaster::python
