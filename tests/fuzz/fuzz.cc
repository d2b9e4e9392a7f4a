// libFuzzer's entry point. FUZZ_TARGET names the target; scripts/fuzz runs each in turn.

#include <cstdint>
#include <cstdlib>

#include "riomaster/status.h"
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const char* const name = std::getenv("FUZZ_TARGET");
  RIO_CHECK(name != nullptr);
  static const auto& target = riomaster::FuzzTargets().at(name);
  target({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
