#pragma once

#include <unistd.h>

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "loader/catalog/catalog.h"
#include "loader/group/reporter.h"
#include "loader/read/arena.h"
#include "loader/read/lane_batch.h"

namespace riomaster {

// What a rank has whatever it reads: its options, its memory and its way to the master.
class Rank {
 public:
  // Checks the options.
  static StatusOr<std::unique_ptr<Rank>> Create(LaneLoaderOptions options, ClientOptions client,
                                                bool has_master);

  // `of_dataset` are the rank's options, with the name, files and format of one dataset.
  std::shared_ptr<Source> NewSource(const LaneLoaderOptions& of_dataset) const;
  // The subjects must last until Close().
  void ReportOn(std::vector<Reporter::Subject> subjects);

  // One of these two starts the reports. The first gives the name that the others follow.
  StatusOr<std::string> Claim(bool unless_shared);
  void Follow(const std::string& owner);
  bool started() const { return started_; }

  bool forked() const { return process_ != ::getpid(); }
  Status CheckUsable() const;
  uint64_t step() const { return options.ranks * options.batch_size; }
  LaneLoader::SharedMemory memory() const {
    return {arena->fd(), arena->base(), arena->capacity()};
  }
  // Whether a pass of `records` may lose so many. `reason` is that of the latest damage.
  Status CheckDamage(uint64_t lost, uint64_t records, const std::string& reason,
                     Source& source) const;
  // Counts it, and warns once for each file.
  void NoteDamage(const LaneDamage& damage);
  // Any reader must be gone.
  void Close();

  const LaneLoaderOptions options;
  const ClientOptions client;
  const std::shared_ptr<Session> session;  // Null with files.
  const std::shared_ptr<Arena> arena;
  std::optional<Reporter> reporter;

 private:
  Rank(LaneLoaderOptions its_options, ClientOptions its_client,
       std::shared_ptr<Session> its_session, std::shared_ptr<Arena> its_arena)
      : options(std::move(its_options)),
        client(std::move(its_client)),
        session(std::move(its_session)),
        arena(std::move(its_arena)) {}

  const pid_t process_ = ::getpid();
  bool started_ = false;
  bool closed_ = false;
  std::set<std::string> damaged_files_;
};

// Adds the files that the spans are of.
void AddSomeFiles(const std::string& source, const std::vector<recordio::Span>& samples,
                  const PathMap& path_map, std::vector<LaneLoader::SomeFile>& files);

}  // namespace riomaster
