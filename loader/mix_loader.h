#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/group/file_choice.h"
#include "loader/rank.h"
#include "loader/read/lane_reader.h"
#include "loader/schedule/mix_position.h"
#include "order/turn_lane_map.h"

namespace riomaster {

// One rank of a group that reads an endless mix of datasets. Its methods are those of LaneLoader,
// as for one pass that never ends.
class MixLoader {
 public:
  struct Progress {
    uint64_t pass;
    uint64_t records;  // Drawn in all passes.
  };

  // The parts take the place of the options' files, format and dataset.
  static StatusOr<std::shared_ptr<MixLoader>> Create(std::vector<MixPart> parts,
                                                     LaneLoaderOptions options,
                                                     ClientOptions client);
  ~MixLoader() { Close(); }

  StatusOr<std::string> Save();
  StatusOr<std::string> SaveAfter(uint64_t steps) const;
  // The state may have other sources and weights.
  Status Load(std::string_view text);
  // To the very start.
  Status Rewind();
  Status Skip(uint64_t steps);
  StatusOr<std::map<std::string, Progress>> ProgressOfSources();
  uint64_t damaged();

  StatusOr<uint64_t> FilesFingerprint();
  StatusOr<uint64_t> PositionFingerprint();
  StatusOr<std::string> Claim();
  void Follow(const std::string& owner);

  Status Begin();
  StatusOr<std::optional<LaneBatch>> Next();
  Status Consume(const LaneBatch& batch);
  void Pause();
  Status AddDamage(std::string_view damage);

  StatusOr<std::vector<LaneLoader::SomeFile>> SomeFiles();
  LaneLoader::SharedMemory memory() const { return rank_->memory(); }
  void Close();

 private:
  struct Input {
    MixPart part;
    std::shared_ptr<Source> source;
    double share;  // Of the lanes' memory.
    std::vector<recordio::Span> samples;
    bool warned_of_shuffle = false;
    bool grows = false;
    uint64_t open_pass = 0;   // The first whose files are not chosen yet.
    uint64_t open_after = 0;  // So many positions of the turn draw nothing from it.
  };

  MixLoader(const std::vector<MixPart>& parts, std::unique_ptr<Rank> rank);
  StatusOr<MixState> State();
  Status Admit(Input& input, MixState& state);
  StatusOr<Turn> ChooseTurn(Input& input, SourceState& source, uint64_t begin);
  StatusOr<MixState> EnterTurn();
  StatusOr<bool> ChooseFiles(Input& input, SourceState& source, uint64_t pass);
  Status ChooseFilesUpTo(uint64_t end);
  StatusOr<std::string> ClaimSources();
  Status CheckDamage(const std::vector<LaneDamage>& more);
  void ReopenPasses();
  void ReadFrom(uint64_t begin);
  void StopReading();

  const std::unique_ptr<Rank> rank_;
  std::vector<Input> inputs_;
  MixPosition position_;
  FileChoice choice_;
  std::optional<LaneReader> reader_;

  std::optional<MixState> given_;  // Loaded, and not yet compared with the sources.
  bool loaded_ = false;
  bool settled_ = false;  // Whether `position_` has the state.
  uint64_t turn_begin_ = 0;
  uint64_t consumed_ = 0;  // Of the turn.
  uint64_t read_ = 0;      // Of the turn, by Next().
  uint64_t generation_ = 0;
};

}  // namespace riomaster
