// Reads pass 0 as an independent trainer, and then as a loader that is resumed in another shape.
// The records must be their own indices.
//
// usage: trainer URL

#include <iostream>
#include <set>

#include "master/client/client.h"
#include "master/client/loader.h"
#include "master/client/options.h"
#include "master/protocol/errors.h"
#include "master/protocol/job_messages.h"

namespace rio = riomaster;

rio::ClientOptions Options(const std::string& url) {
  rio::ClientOptions options{.master = url,
                             .name = "released",
                             .profile = {.nodes = 1, .device = "cpu"},
                             .retry_for = std::chrono::seconds(30),
                             .interrupted = rio::InterruptOnSignals(),
                             .warn = [](const std::string& text) { std::cerr << text << "\n"; }};
  RIO_CHECK(options.path_map.Add("/from=/to").ok() && options.path_map.Apply("/from/a") == "/to/a");
  return options;
}

rio::Status ByTask(rio::Client& client, std::multiset<std::string>& seen) {
  RIO_ASSIGN_OR_RETURN(rio::Stream stream, client.Read({.auto_commit = false}));
  for (const std::string_view ending : {"fail", "release", "finish"}) {
    RIO_CHECK(stream.NextTask().value() == rio::Step::kReady && stream.in_task());
    const rio::Task& task = stream.task();
    const rio::recordio::Span& span = task.spans.at(0);
    RIO_CHECK(stream.pass() == 0 && stream.unread() == task.records && span.format == "paddle");
    if (ending == "fail") RIO_RETURN_IF_ERROR(stream.FailTask("on purpose"));
    if (ending == "release") RIO_RETURN_IF_ERROR(stream.ReleaseTask());
  }
  while (stream.NextInTask().value()) seen.emplace(stream.record());
  RIO_RETURN_IF_ERROR(stream.FinishTask());
  return stream.Close();
}

rio::Status ByRecord(rio::Client& client, std::multiset<std::string>& seen) {
  RIO_ASSIGN_OR_RETURN(rio::Stream stream,
                       client.Read(rio::StreamOptions{rio::kTrainDataset, 0, false, 2, 1 << 20}));
  while (true) {
    RIO_ASSIGN_OR_RETURN(const rio::Step step, stream.Next());
    if (step == rio::Step::kEnd) break;
    if (step == rio::Step::kCommitNeeded) {
      RIO_RETURN_IF_ERROR(stream.Commit());
      continue;
    }
    do {
      RIO_CHECK(stream.has_record() && stream.path().ends_with(".rio"));
      RIO_CHECK(stream.record() == std::to_string(stream.index()));
      seen.emplace(stream.record());
    } while (stream.TryNext());
    const rio::Stream::Mark mark = stream.mark();
    RIO_RETURN_IF_ERROR(stream.CommitUpTo(mark));
  }
  RIO_CHECK(stream.outcome().state == rio::kStatePassDone);
  return stream.Close();
}

void Show(const char* who, const std::multiset<std::string>& seen) {
  std::cout << who << ": " << seen.size() << " records, "
            << std::set(seen.begin(), seen.end()).size() << " different\n";
}

rio::Status Independent(const std::string& url) {
  RIO_ASSIGN_OR_RETURN(rio::Client client, rio::Client::Create(Options(url)));
  RIO_ASSIGN_OR_RETURN(const rio::HeartbeatReply joined, client.Join());
  RIO_CHECK(joined.rank == 0 && client.trainer().starts_with("released-"));
  std::multiset<std::string> seen;
  RIO_RETURN_IF_ERROR(ByTask(client, seen));
  RIO_RETURN_IF_ERROR(ByRecord(client, seen));
  Show("client", seen);

  const rio::Status stale = client.Call(rio::TaskFinishedRequest{"0", {}}).status();
  RIO_CHECK(rio::kStaleLease.Matches(stale) && !rio::kSuperseded.Matches(stale));
  RIO_CHECK(rio::ErrorCodeOf(stale) == "stale_lease" && rio::HttpStatusOf(stale) == 409);
  RIO_RETURN_IF_ERROR(client.Call(rio::SetPhaseRequest{"loading"}).status());
  RIO_CHECK(client.Call(rio::GetJobRequest()).value().phase == "loading");
  RIO_ASSIGN_OR_RETURN(const std::string json, client.CallJson("Status", "{}"));
  RIO_ASSIGN_OR_RETURN(const rio::StatusReply status, rio::FromJson<rio::StatusReply>(json));
  const auto [total, todo, pending, done, skipped] = status.datasets.at("train").records;
  RIO_CHECK(total == done && json.starts_with(rio::ToJson(status)));
  const rio::RestoreRequest restore{"train", std::nullopt, client.trainer(), client.NewRequestId()};
  RIO_RETURN_IF_ERROR(client.Call(restore).status());
  return client.Close();
}

// Returns whether the pass goes on.
rio::StatusOr<bool> TakeStep(rio::Loader& loader, std::multiset<std::string>& seen) {
  RIO_ASSIGN_OR_RETURN(const rio::Batch batch, loader.Next());
  size_t begin = 0;
  for (const size_t end : batch.ends) {
    seen.insert(batch.bytes.substr(begin, end - begin));
    begin = end;
  }
  loader.AddDamage(batch.damage);
  RIO_RETURN_IF_ERROR(loader.Consume(batch));
  return !batch.end;
}

rio::Status InLockstep(const std::string& url) {
  std::multiset<std::string> seen;
  RIO_ASSIGN_OR_RETURN(const auto alone,
                       rio::Loader::Create(Options(url), {.shape = {.batch_size = 7}}));
  RIO_RETURN_IF_ERROR(alone->Claim().status());
  RIO_RETURN_IF_ERROR(alone->Reset());
  RIO_RETURN_IF_ERROR(alone->Begin());
  for (int step = 0; step < 3; ++step) RIO_RETURN_IF_ERROR(TakeStep(*alone, seen).status());
  RIO_CHECK(alone->files().size() == 1);
  RIO_ASSIGN_OR_RETURN(const rio::Checkpoint position, alone->Position());
  const std::string saved = rio::EncodeCheckpoint(position);
  RIO_CHECK(rio::DecodeCheckpoint(saved).value() == position && position.dataset.records == 100);
  alone->Close();

  std::vector<std::shared_ptr<rio::Loader>> ranks;
  for (uint64_t rank = 0; rank < 2; ++rank) {
    const rio::LoaderOptions options{"train", rank, rio::PlanShape{2, 4, 3, false}};
    RIO_ASSIGN_OR_RETURN(ranks.emplace_back(), rio::Loader::Create(Options(url), options));
    RIO_RETURN_IF_ERROR(ranks.back()->Load(saved));
  }
  RIO_ASSIGN_OR_RETURN(const std::string owner, ranks[0]->Claim());
  ranks[1]->Follow(owner);
  for (const auto& loader : ranks) {
    RIO_RETURN_IF_ERROR(loader->Begin());
    while (TakeStep(*loader, seen).value()) continue;
    RIO_RETURN_IF_ERROR(loader->EndPass());
    RIO_CHECK(loader->pass() == 1);
  }
  Show("loader", seen);
  return {};
}

int main(int /*argc*/, char** argv) {
  rio::Status status = Independent(argv[1]);
  if (status.ok()) status = InLockstep(argv[1]);
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
