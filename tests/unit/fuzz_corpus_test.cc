#include <gtest/gtest.h>

#include <filesystem>

#include "base/descriptor.h"
#include "tests/fuzz/targets.h"

namespace riomaster {
namespace {

// Each kept input, each of its prefixes, and each with one byte changed.
TEST(FuzzCorpus, InputsAndTheirNeighboursBreakNoInvariant) {
  for (const auto& [name, target] : FuzzTargets()) {
    int inputs = 0;
    for (const auto& file : std::filesystem::directory_iterator(TESTS_DIR "/fuzz/corpus/" + name)) {
      const std::string input = ReadFile(file.path(), 1 << 20).value();
      target(input);
      for (size_t i = 0; i < std::min<size_t>(input.size(), 200); ++i) {
        std::string changed = input;
        changed[i] = static_cast<char>(changed[i] ^ 1 << i % 8);
        target(changed);
        target(input.substr(0, i));
      }
      ++inputs;
    }
    EXPECT_GT(inputs, 0) << name;
  }
}

}  // namespace
}  // namespace riomaster
