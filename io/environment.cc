#include "io/environment.h"

#include <unistd.h>

#include <mutex>

#include "base/per_process.h"
#include "base/text.h"

namespace riomaster {
namespace {

std::shared_ptr<const Environment> CopyEnvironment() {
  auto copy = std::make_shared<Environment>();
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    copy->entries.emplace_back(*entry);
  return copy;
}

struct Noted {
  std::mutex mutex;
  std::shared_ptr<const Environment> copy = CopyEnvironment();
};

}  // namespace

std::string Environment::Get(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    for (const std::string_view entry : entries) {
      if (!entry.starts_with(name) || !entry.substr(name.size()).starts_with('=')) continue;
      if (const auto value = Trim(entry.substr(name.size() + 1)); !value.empty())
        return std::string(value);
    }
  }
  return "";
}

void NoteEnvironment() {
  std::shared_ptr<const Environment> now = CopyEnvironment();
  auto& noted = PerProcess<Noted>();
  const std::lock_guard lock(noted.mutex);
  noted.copy = std::move(now);
}

std::shared_ptr<const Environment> NotedEnvironment() {
  auto& noted = PerProcess<Noted>();
  const std::lock_guard lock(noted.mutex);
  return noted.copy;
}

}  // namespace riomaster
