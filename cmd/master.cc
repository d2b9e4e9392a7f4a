#include "master/server/master.h"

#include <absl/strings/numbers.h>

#include "cmd/flags.h"
#include "cmd/program.h"
#include "master/protocol/token.h"
#include "recordio/block.h"

namespace riomaster {
namespace {

struct Settings {
  MasterOptions master;
  std::optional<bool> fault_tolerance;
  std::string state_dir;
  std::optional<std::string> index_cache;
  std::string token_file;
};

StatusOr<SkipLimit> ParseSkipLimit(const std::string& text) {
  double percent = 0;
  if (text.ends_with('%') && absl::SimpleAtod(text.substr(0, text.size() - 1), &percent) &&
      percent >= 0 && percent <= 100) {
    return SkipLimit{percent, true};
  }
  const StatusOr<uint64_t> count = ParseNumber(text, 0, kMaxJsonInteger);
  if (!count.ok())
    return absl::InvalidArgumentError("expected a number of records, or a percentage such as 0.5%");
  return SkipLimit{static_cast<double>(*count), false};
}

Command MasterCommand(Settings& settings) {
  MasterOptions& o = settings.master;
  constexpr uint64_t kMaxCount = 1000000000;
  constexpr bool kGoFlag = true;
  return {
      "usage: master --training_dataset 'data/*.rio' [flags]\n\nHands the records of a dataset to "
      "trainers that come and go.",
      {{"training_dataset", "GLOBS",
        "files of the dataset train; quote them, and separate them by commas",
        Texts(o.training_dataset), "", kGoFlag},
       {"eval_dataset", "GLOBS", "files of the dataset eval, which is never shuffled",
        Texts(o.eval_dataset)},
       {"data_root", "DIR", "lets trainers define datasets under this folder", Text(o.data_root)},
       {"chunk_per_task", "N", "chunks in a task (10)", Number(o.load.chunk_per_task, 1, kMaxCount),
        "", kGoFlag},
       {"chunk_bytes", "SIZE", "size of a chunk, for formats that have none (1MiB)",
        Size(o.load.chunk_bytes, 1, recordio::kMaxChunkBytes)},
       {"skip_bad_files", "", "leave out files that cannot be indexed, and list them",
        Switch(o.load.skip_bad_files)},
       {"index_cache", "DIR", "where indices are kept (index in the state folder; empty for none)",
        Text(settings.index_cache)},
       {"shuffle", "", "shuffle tasks, chunks and records anew in each pass",
        Switch(o.core.order.shuffle)},
       {"seed", "N", "seed of the shuffle (0)", Number(o.core.order.seed, 0, kMaxJsonInteger)},
       {"passes", "N", "stop train after so many passes (no limit)",
        Number(o.core.passes, 1, kMaxJsonInteger)},
       {"exit_when_done", "",
        "exit when the job has stopped and trainers have left; implies --passes 1",
        Switch(o.exit_when_done)},
       {"max_skipped", "N|P%", "stop the job if a pass skips more records (no limit)",
        Into(o.core.max_skipped, ParseSkipLimit)},
       {"task_timeout_dur", "TIME", "how long a lease may go without progress (20m)",
        Period(o.core.task_timeout), "task_timout_dur", kGoFlag},
       {"task_timeout_max", "N", "timeouts and failures that a task may have (3)",
        Number(o.core.task_timeout_max, 0, kMaxCount), "", kGoFlag},
       {"trainer_timeout", "TIME", "silence after which a trainer loses its leases (30s)",
        Period(o.core.trainer_timeout)},
       {"task_lost_max", "N", "silent trainers that a task may have (20)",
        Number(o.core.task_lost_max, 0, kMaxCount)},
       {"fault_tolerance", "", "keep the state on disk, and resume from it",
        Switch(settings.fault_tolerance), "", kGoFlag},
       {"state_dir", "DIR", "where the state is kept (master-state); implies --fault_tolerance",
        Text(settings.state_dir)},
       {"host", "ADDRESS", "address to listen on (127.0.0.1)", Text(o.host)},
       {"port", "N", "port to listen on, or 0 for a free one (8080)", Number(o.port, 0, 65535), "",
        kGoFlag},
       {"token_file", "FILE", "holds the bearer token that every request needs",
        Text(settings.token_file)},
       {"no_auth", "", "let other machines in without a token", Switch(o.no_auth)},
       {"progress_interval", "TIME", "between progress lines in a log (10s)",
        Period(o.progress_interval)}},
      /*environment=*/true};
}

Status Main(Arguments arguments) {
  Settings settings;
  MasterOptions& options = settings.master;
  RIO_ASSIGN_OR_RETURN(const auto others, ParseFlags(MasterCommand(settings), arguments));
  if (const Status refusal = RefuseArguments(others); !refusal.ok()) {
    return absl::InvalidArgumentError(
        Message(refusal) +
        "; if the shell expanded a glob, quote it: --training_dataset 'data/*.rio'");
  }
  if (options.training_dataset.empty() && options.eval_dataset.empty() &&
      options.data_root.empty()) {
    return absl::InvalidArgumentError(
        "no data: give --training_dataset 'data/*.rio', or --data_root; see --help");
  }
  if (!settings.token_file.empty()) {
    StatusOr<std::string> token = ReadTokenFile(settings.token_file);
    RIO_ASSIGN_OR_RETURN(options.token,
                         token.ok() ? token : WithContext("--token_file", token.status()));
  }
  std::unique_ptr<Store> store;
  if (settings.fault_tolerance.value_or(!settings.state_dir.empty())) {
    const std::string folder = settings.state_dir.empty() ? "master-state" : settings.state_dir;
    RIO_ASSIGN_OR_RETURN(store, OpenSqliteStore(folder));
    options.load.index_cache = folder + "/index";
  }
  if (settings.index_cache) options.load.index_cache = *settings.index_cache;
  return RunMaster(std::move(options), std::move(store));
}

}  // namespace
}  // namespace riomaster

int main(int argc, char** argv) {
  return riomaster::RunProgram("master", argc, argv, riomaster::Main);
}
