#pragma once

// One rank of a group that reads a dataset in lockstep, from files or through a master. Save the
// loader with the model. Resume on any number of ranks, and each pass still has every record once.
//
//   const LaneLoaderOptions options{.files = {"data/*.rio"}, .batch_size = 64};
//   RIO_ASSIGN_OR_RETURN(auto loader, LaneLoader::Create(options));
//   RIO_RETURN_IF_ERROR(loader->Begin());
//   while (true) {
//     RIO_ASSIGN_OR_RETURN(const std::optional<LaneBatch> batch, loader->Next());
//     if (!batch) break;
//     RIO_RETURN_IF_ERROR(loader->Consume(*batch));
//     Train(batch->records);
//   }
//   RIO_RETURN_IF_ERROR(loader->EndPass());

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "riomaster/options.h"
#include "riomaster/skip_limit.h"
#include "riomaster/status.h"

namespace riomaster {

// A dataset of a mix.
struct MixSource {
  std::string name;  // Without `files` or `length`, a dataset of the master.
  double weight = 0;
  std::vector<std::string> files;
  std::string format;
  std::optional<uint64_t> length;
  std::shared_ptr<const recordio::RowReader> rows;  // In place of ClientOptions::rows.
};

class Measurer;
class ScanBoard;

struct LaneLoaderOptions {
  // Globs, as --training_dataset takes them. Without any, the dataset is a master's, and that
  // master's flags decide the next three.
  std::vector<std::string> files;
  bool shuffle = false;
  uint64_t seed = 0;
  std::string format;  // As --format.

  std::string dataset = kTrainDataset;
  uint64_t rank = 0;
  uint64_t ranks = 1;
  uint64_t batch_size = 1;  // Of one rank.
  // How many places of the pass all ranks together draw from: a multiple of `ranks`. With the seed
  // it fixes the order. With 0 the loader chooses.
  uint64_t lanes = 0;
  bool drop_last = false;  // Leaves out the end of a pass if it fills no whole step.
  // Claims and reports nothing, and reads even if the job waits or is over.
  bool read_only = false;

  // With `files`: each pass takes those that are there when it begins.
  bool grow = false;
  // Gives the value that the first rank has given for that key, as a key-value store can. Without
  // it, ranks agree on new files through the master, or through the user's cache folder.
  std::function<StatusOr<std::string>(const std::string& key, const std::string& value)> agree;

  // Consume() fails at the damage that would take a pass over this limit. Without one there is no
  // limit, and at 0 the master's --max_skipped counts.
  std::optional<SkipLimit> max_skipped = SkipLimit();
  bool skip_bad_files = false;  // With `files`, as the master's flag.

  // In place of `files`, `format` and `dataset`: a mix by weight, which is one pass that never
  // ends. Its state may be loaded with other sources and weights.
  std::vector<MixSource> mix;

  // In place of `files`: a dataset that the caller reads by index. Each record is then empty, and
  // its place has the index. The order is the same on any number of ranks.
  std::optional<uint64_t> length;
  bool show_on_master = false;  // Also if no dataset is the master's.

  bool drop_uneven = false;  // Leaves out the end of a pass if it has no record for every rank.

  uint64_t memory = uint64_t{512} << 20;  // For all that this rank holds, fetched and decoded.
  // The folder for local copies, by default the user's, or nothing to keep none.
  std::optional<std::string> cache = "";
  uint64_t cache_bytes = uint64_t{64} << 30;

  std::shared_ptr<ScanBoard> scan_board;  // Lets the ranks of several machines share the indexing.
  std::shared_ptr<Measurer> measurer;     // For the Python loaders' where, pack and length.
};

// One rank's part of one step. The last step's may be short or empty, and so may one with damage.
struct LaneBatch {
  struct Place {
    std::string_view path;    // As the master names it.
    uint64_t index;           // In that file.
    uint64_t seed;            // 63 bits from the seed, the pass and the record.
    std::string_view source;  // The dataset's name.
    uint64_t pass;
  };
  struct Contents;

  // The views last as long as `memory`. The rest of a batch works without it.
  std::vector<std::string_view> records;
  std::vector<std::shared_ptr<const void>> memory;
  uint64_t seed = 0;  // 63 bits from the seed, the pass, the step's position and the rank.
  std::shared_ptr<Contents> contents;

  Place PlaceOf(size_t record) const;
  std::string_view FormatOf(size_t record) const;
  // For AddDamage() on the other ranks. Empty if no damage begins in this step.
  std::string Damage() const;
};

// For one thread at a time. After an error any call can be tried again, unless the master has
// superseded the loader or stopped the job. Nothing is read or asked for until it is needed.
class LaneLoader {
 public:
  // `client` says how to reach the master. With `files`, only its `retry_for`, `read_timeout`,
  // `interrupted` and `warn` count. In a forked child the result does nothing but fail.
  static StatusOr<std::shared_ptr<LaneLoader>> Create(LaneLoaderOptions options,
                                                      ClientOptions client = {});
  ~LaneLoader();

  // The position after the batches that are consumed, as a short text.
  StatusOr<std::string> Save();
  // The position after the first steps since Begin(), for a caller that has consumed more than it
  // has used. It works after EndPass() too. Any thread may call this, and AddDamage().
  StatusOr<std::string> SaveAfter(uint64_t steps) const;
  // Also takes a master's checkpoint. This and the next two end the reading, until Begin().
  Status Load(std::string_view state);
  // To the start of a pass.
  Status StartPass(uint64_t pass);
  // Moves on without reading, into later passes if need be.
  Status Skip(uint64_t steps);

  uint64_t pass() const;
  // Between Begin() and EndPass(): whether the last step is consumed.
  bool at_end() const;
  // Whether a pass may have other files than the one before.
  StatusOr<bool> Grows();
  // Before a pass of a dataset that grows, it counts the files as they are now.
  StatusOr<uint64_t> StepsPerPass();
  // The same in records. For a mix, of a pass of each source.
  StatusOr<uint64_t> RecordsPerPass();
  // Of this pass, on these ranks. Like Begin(), it fixes the pass's files.
  StatusOr<uint64_t> StepsLeft();
  struct Progress {
    uint64_t pass;
    uint64_t records;  // Drawn in all passes.
  };
  // By source. Empty without a mix.
  StatusOr<std::map<std::string, Progress>> ProgressOfMix();
  // Records of this pass that damage has cost, as far as this rank knows.
  uint64_t damaged() const;
  // The time in Next() counts as waiting. Any thread may ask.
  LoaderStats Stats() const;

  // Ranks that can talk to each other compare both fingerprints, and Load() what rank 0 has saved
  // after its Claim(). Then they Follow() the name that Claim() gave. Otherwise the first Begin()
  // sees to it that rank 0 claims the dataset.
  StatusOr<uint64_t> FilesFingerprint();
  StatusOr<uint64_t> PositionFingerprint();
  StatusOr<std::string> Claim();
  void Follow(const std::string& owner);

  // Starts on the rest of the pass. Batches may be read ahead, and only Consume() moves the
  // position.
  Status Begin();
  // Nothing at the end of the pass.
  StatusOr<std::optional<LaneBatch>> Next();
  // In the order of Next().
  Status Consume(const LaneBatch& batch);
  // Ends the reading ahead, and any downloads, until Begin().
  void Pause();
  // What another rank has met since the same Begin(), so that Save() counts it.
  Status AddDamage(std::string_view damage);
  // Needs at_end(). Moves to the start of the next pass.
  Status EndPass();

  struct SomeFile {
    std::string name;    // The master's.
    std::string path;    // This machine's.
    std::string format;  // For ReaderOptions.
    std::string source;  // The dataset's name.
  };
  // From all over the dataset.
  StatusOr<std::vector<SomeFile>> SomeFiles();

  // All records lie in this memory. Another process can map the descriptor.
  struct SharedMemory {
    int fd;
    const char* base;
    size_t size;
  };
  SharedMemory memory() const;

  // Reports the position once more, and leaves the job. Save() still works.
  void Close();

 private:
  struct Parts;
  explicit LaneLoader(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace riomaster
