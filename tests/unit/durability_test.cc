// A kill cannot show that replies wait for the disk, since the kernel keeps what was written. Here
// the real server runs on a store whose writes the test holds back.

#include <semaphore>

#include "io/http/http_client.h"
#include "tests/support/local_master.h"

namespace riomaster {
namespace {

struct Gate {
  std::counting_semaphore<> entered{0};
  std::counting_semaphore<> opened{0};
  std::atomic<bool> fails = false;
};

class GatedStore final : public Store {
 public:
  explicit GatedStore(Gate& gate) : gate_(gate) {}
  StatusOr<std::string> Load() override { return ""; }
  Status Replace(std::string_view /*snapshot*/) override { return {}; }
  Status Append(std::string_view /*entry*/) override {
    gate_.entered.release();
    gate_.opened.acquire();
    return gate_.fails ? absl::UnavailableError("the disk is on fire") : Status();
  }

 private:
  Gate& gate_;
};

TEST(Durability, NoReplyLeavesBeforeItsWriteAndNoneAfterAFailedOne) {
  Gate gate;
  LocalMaster master(1, {}, std::make_unique<GatedStore>(gate));
  Client client = Client::Create({.master = master.url(), .retry_for = {}}).value();

  auto lease = std::async([&] { return client.Call(GetTaskRequest()); });
  gate.entered.acquire();
  auto status = std::async([&] { return client.Call(StatusRequest()); });
  // A refusal of the headers is no reply of the core's, so these show that the loop is turning.
  const HttpCall malformed{.method = "GET /",
                           .server = Url::Parse(master.url(), "").value(),
                           .target = "/",
                           .direct = true,
                           .timeout = std::chrono::seconds(60)};
  for (int turn = 0; turn < 20; ++turn)
    EXPECT_THAT(HttpClient().Send(malformed, {}).value().body, HasSubstr("bad HTTP"));
  EXPECT_EQ(lease.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  EXPECT_EQ(status.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  gate.opened.release();
  const Task task = lease.get()->tasks.at(0);
  EXPECT_EQ(status.get()->datasets.at("train").records.pending, 1);

  gate.fails = true;
  gate.opened.release();
  EXPECT_TRUE(absl::IsUnavailable(client.Call(TaskFinishedRequest{task.lease}).status()));
  EXPECT_EQ(Message(master.result()), "the disk is on fire");
}

}  // namespace
}  // namespace riomaster
