#pragma once

#include <map>
#include <optional>
#include <string>

#include "loader/catalog/catalog.h"

namespace riomaster {

// Sees to it that all ranks take the same files for a pass of a dataset that grows: those that the
// first rank to come to it has found.
class FileChoice {
 public:
  FileChoice(const LaneLoaderOptions& options, const Interrupted& interrupted)
      : options_(options), interrupted_(interrupted) {}

  // All ranks call these alike. `position` is a fingerprint of a state that has been loaded.
  void Rewound(std::optional<uint64_t> position = {});
  void AfterHandshake() { run_ = rewinds_ = 0; }

  // At most once for a pass, until the next of those calls.
  StatusOr<FileSet> Choose(Catalog& catalog, const std::string& name, uint64_t pass);
  // So that a later job does not get the same lists. The catalogs must last until then.
  void Leave(bool finished);

 private:
  const LaneLoaderOptions& options_;
  const Interrupted& interrupted_;
  uint64_t run_ = 0;
  uint64_t rewinds_ = 0;
  std::map<Catalog*, std::string> held_;  // The key of each catalog's latest list.
};

}  // namespace riomaster
