#include <unistd.h>

#include <set>

#include "base/descriptor.h"
#include "client/rpc.h"
#include "cmd/commands.h"
#include "cmd/master_flags.h"
#include "cmd/status_text.h"

namespace riomaster {
namespace {

// It names no trainer, so the job does not notice it.
StatusOr<JobReport> AskForReport(const ClientOptions& options) {
  const CallOptions call{.quiet = true};
  RIO_ASSIGN_OR_RETURN(const std::unique_ptr<Rpc> rpc, Rpc::Create(options));
  RIO_RETURN_IF_ERROR(rpc->AwaitReady(call));
  JobReport report;
  RIO_ASSIGN_OR_RETURN(report.job, rpc->Call(GetJobRequest(), call));
  RIO_ASSIGN_OR_RETURN(StatusReply status, rpc->Call(StatusRequest(), call));
  report.datasets = std::move(status.datasets);
  std::set<std::string> listed;
  for (std::optional<uint64_t> start = 0; start;) {
    RIO_ASSIGN_OR_RETURN(const ListTrainersReply page,
                         rpc->Call(ListTrainersRequest{*start}, call));
    for (const TrainerInfo& trainer : page.trainers) {
      if (listed.insert(trainer.trainer).second) report.trainers.push_back(trainer);
    }
    report.losses = page.losses;
    if (*start == 0) report.loaders = page.loaders;
    start = page.next;
  }
  return report;
}

}  // namespace

Status ShowStatus(Arguments arguments) {
  MasterAccess access{{.retry_for = std::chrono::seconds(2)}};
  bool json = false;
  const Command command = {
      "[URL] [flags]\n\nShows how far a master's job is, and who works on it.",
      MasterFlags(access, {{"json", "", "print one JSON object", Switch(json)},
                           {"retry_for", "TIME", "how long to try to reach the master (2s)",
                            Period(access.client.retry_for, /*allow_zero=*/true)}}),
      /*environment=*/true};
  RIO_ASSIGN_OR_RETURN(std::vector<std::string> others, ParseFlags(command, arguments));
  if (!others.empty()) {
    access.client.master = others[0];
    RIO_RETURN_IF_ERROR(RefuseArguments({others.begin() + 1, others.end()}));
  }
  RIO_RETURN_IF_ERROR(LoadToken(access));
  RIO_ASSIGN_OR_RETURN(const JobReport report, AskForReport(access.client));
  return WriteAll(STDOUT_FILENO, json ? ToJson(report) + "\n" : StatusText(report), "stdout");
}

}  // namespace riomaster
