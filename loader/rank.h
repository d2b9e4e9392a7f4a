#pragma once

#include <unistd.h>

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "loader/group/reporter.h"
#include "loader/read/arena.h"
#include "loader/schedule/position.h"
#include "loader/source.h"

namespace riomaster {

// What a rank has for all its life: its options, sources, position and memory, and its way to the
// master.
class Rank {
 public:
  // Checks the options.
  static StatusOr<std::unique_ptr<Rank>> Create(LaneLoaderOptions options, ClientOptions client);

  // One of these two starts the reports. The first gives the name that the others follow.
  StatusOr<std::string> Claim(bool unless_shared);
  void Follow(const std::string& owner);
  bool started() const { return started_; }

  bool forked() const { return process_ != ::getpid(); }
  Status CheckUsable() const;
  bool mixed() const { return !options.mix.empty(); }
  // With the source's name in front, if it is one of a mix.
  Status Naming(size_t source, const Status& error) const;

  // Fails if this rank's `damage`, or what the others have told of, takes a pass of a source over
  // its limit. Otherwise it counts that damage, and warns once for each file.
  Status TakeDamage(const std::vector<LaneDamage>& damage);
  // Any reader must be gone.
  void Close();

  const LaneLoaderOptions options;
  const Shape shape;
  const ClientOptions client;
  const std::shared_ptr<Session> session;  // Null without a master.
  const std::shared_ptr<Arena> arena;
  const std::vector<Source> sources;
  Position position;
  std::optional<Reporter> reporter;

 private:
  Rank(LaneLoaderOptions its_options, ClientOptions its_client,
       std::shared_ptr<Session> its_session, std::shared_ptr<Arena> its_arena,
       std::vector<Source> its_sources);
  Status CheckLimit(const LaneDamage& latest, uint64_t more);

  const pid_t process_ = ::getpid();
  bool started_ = false;
  bool closed_ = false;
  std::set<std::string> damaged_files_;
};

}  // namespace riomaster
