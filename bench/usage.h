#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace riomaster::bench {

// What all threads of a process have used since this was made, in the kernel too.
class Usage {
 public:
  explicit Usage(pid_t process) {
    RIO_CHECK(::clock_getcpuclockid(process, &clock_) == 0);
    const std::string name = process == 0 ? "self" : std::to_string(process);
    for (const auto& thread : std::filesystem::directory_iterator("/proc/" + name + "/task")) {
      perf_event_attr event{
          .type = PERF_TYPE_HARDWARE, .size = sizeof event, .config = PERF_COUNT_HW_INSTRUCTIONS};
      counters_.emplace_back(static_cast<int>(
          ::syscall(SYS_perf_event_open, &event, std::stoi(thread.path().filename()), -1, -1, 0)));
    }
    before_ = CpuSeconds();
  }

  double CpuSeconds() const {
    timespec time{};
    ::clock_gettime(clock_, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9 - before_;
  }

  // Many virtual machines cannot count them.
  std::optional<double> Instructions() const {
    double sum = 0;
    for (const Descriptor& counter : counters_) {
      uint64_t count = 0;
      if (::read(counter.get(), &count, sizeof count) < 0) return std::nullopt;
      sum += static_cast<double>(count);
    }
    return sum;
  }

 private:
  clockid_t clock_{};
  double before_ = 0;
  std::vector<Descriptor> counters_;
};

}  // namespace riomaster::bench
