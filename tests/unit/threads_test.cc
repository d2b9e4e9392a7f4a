// The C++ client and loader against a real server in one process, which is what TSan needs to see.

#include <numeric>

#include "riomaster/lane_loader.h"
#include "tests/support/local_master.h"

namespace riomaster {
namespace {

std::vector<int> Sorted(std::vector<int> first, const std::vector<int>& second) {
  first.insert(first.end(), second.begin(), second.end());
  std::ranges::sort(first);
  return first;
}

std::vector<int> UpTo(int end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

const MasterOptions kBusyJob{.load = {.chunk_per_task = 2},
                             .core = {.task_timeout_max = 0, .order = {true}},
                             .exit_when_done = true};

TEST(Threads, StreamsOfOneClientShareAPass) {
  const TemporaryFolder state;
  LocalMaster master(3000, kBusyJob, OpenSqliteStore(state / "state").value());
  Client client = Client::Create({.master = master.url()}).value();
  const auto read = [&](bool auto_commit) {
    std::vector<int> numbers;
    Stream stream = client.Read({.auto_commit = auto_commit, .prefetch_tasks = 3}).value();
    for (Step step = Step::kReady; (step = stream.Next().value()) != Step::kEnd;) {
      if (step == Step::kReady) numbers.push_back(std::stoi(std::string(stream.record())));
      if (step == Step::kCommitNeeded || numbers.size() % 50 == 0) RIO_CHECK(stream.Commit().ok());
    }
    return numbers;
  };
  auto other = std::async(std::launch::async, read, false);
  const std::vector<int> mine = read(true);
  EXPECT_EQ(Sorted(mine, other.get()), UpTo(3000));
  ASSERT_OK(client.Close());
  ASSERT_OK(master.result());
}

TEST(Threads, LoadersOfOneGroupShareAPass) {
  LocalMaster master(3000, kBusyJob, nullptr);
  const auto open = [&](uint64_t rank) {
    return LaneLoader::Create({.rank = rank, .ranks = 2, .batch_size = 7}, {.master = master.url()})
        .value();
  };
  const auto read = [](const std::shared_ptr<LaneLoader>& loader) {
    std::vector<int> numbers;
    RIO_CHECK(loader->Begin().ok());
    while (const std::optional<LaneBatch> batch = loader->Next().value()) {
      for (const std::string_view record : batch->records)
        numbers.push_back(std::stoi(std::string(record)));
      RIO_CHECK(loader->Consume(*batch).ok() && loader->Save().ok());
    }
    RIO_CHECK(loader->EndPass().ok());
    return numbers;
  };
  const std::array ranks{open(0), open(1)};
  ranks[1]->Follow(ranks[0]->Claim().value());
  auto other = std::async(std::launch::async, read, ranks[1]);
  const std::vector<int> mine = read(ranks[0]);
  EXPECT_EQ(Sorted(mine, other.get()), UpTo(3000));
  ranks[0]->Close();
  ASSERT_OK(master.result());
}

}  // namespace
}  // namespace riomaster
