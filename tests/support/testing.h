#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/descriptor.h"
#include "riomaster/status.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression), ::absl::OkStatus())

namespace riomaster {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class TemporaryFolder {
 public:
  TemporaryFolder() { RIO_CHECK(::mkdtemp(path_.data()) != nullptr); }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = ::testing::TempDir() + "riomaster-XXXXXX";
};

inline std::string Contents(const std::string& path) { return ReadFile(path, 1 << 30).value(); }

inline void Overwrite(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace riomaster
