#pragma once

// Globs over buckets and web servers.

#include <string>
#include <vector>

#include "dataset/find/braces.h"
#include "dataset/find/name_pattern.h"
#include "io/store/object_store.h"
#include "riomaster/interrupt.h"

namespace riomaster {

struct FoundObject {
  std::string url;
  ObjectVersion version;
  Match match;
};

// What each pattern matches. `root` is as GlobOptions::root, and the error for leaving it is
// kForbidden.
StatusOr<std::vector<std::vector<FoundObject>>> FindObjects(
    const std::vector<Alternative>& patterns, const std::string& root,
    const Interrupted& interrupted);

}  // namespace riomaster
