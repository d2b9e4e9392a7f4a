#pragma once

#include <chrono>
#include <future>
#include <thread>
#include <utility>

namespace riomaster {

// A thread that may hang in a read, as on a dead mount, where nothing can wake it. It is left
// behind if it does not end soon after it should have. So `work` must own all that it uses.
class ReadingThread {
 public:
  template <class Work>
  explicit ReadingThread(Work work) {
    std::promise<void> ending;
    ended_ = ending.get_future();
    thread_ = std::thread([work = std::move(work), ending = std::move(ending)]() mutable {
      work();
      ending.set_value();
    });
  }
  ReadingThread(const ReadingThread&) = delete;
  ~ReadingThread() {
    const bool ended = ended_.wait_for(kPatience) == std::future_status::ready;
    ended ? thread_.join() : thread_.detach();
  }

 private:
  static constexpr std::chrono::milliseconds kPatience{500};
  std::future<void> ended_;
  std::thread thread_;
};

}  // namespace riomaster
