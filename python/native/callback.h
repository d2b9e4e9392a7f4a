#pragma once

// Lets the reading threads call Python.

#include <functional>

#include "python/native/binding.h"

namespace riomaster::python {

// Runs `work` with the GIL, on any thread. Its exceptions become statuses: DataError is DataLoss,
// FileError is Unavailable, and all others are InvalidArgument, which no reader tries again. Once
// the interpreter has begun to exit, nothing is run.
Status CallPython(const std::function<void()>& work);

// A reference that can be dropped on any thread, and under any lock: it waits for no GIL.
class HeldObject {
 public:
  HeldObject() = default;
  HeldObject(const HeldObject&) = delete;
  ~HeldObject();

  py::object object;  // Use it with the GIL.
};

}  // namespace riomaster::python
