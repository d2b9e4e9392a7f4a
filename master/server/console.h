#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataset/load.h"
#include "master/core/core.h"

namespace spdlog {
class logger;
}

namespace riomaster {

// What the operator sees: the log and the progress on stderr, results on stdout. While it lives it
// owns spdlog's default logger, whose thread writes, so a blocked stderr never stalls dispatch.
class Console {
 public:
  // `interval` is between progress lines where stderr is no terminal.
  explicit Console(Duration interval);
  ~Console();

  // Call these often; they show something when it is due.
  void ShowIndexing(const LoadProgress& progress, Time now);
  void ShowServing(const Core& core, Time now);

  // Queues a warning of the job. Only so many a second are logged.
  void Warn(std::string warning);
  void ShowEnd(const StatusReply& status);
  void Print(const std::string& text) const;

 private:
  void LogWarnings();
  void LogOverruns();
  bool ProgressIsDue(Time now);
  void ShowProgress(const std::string& line);

  bool terminal_;
  Duration interval_;
  std::shared_ptr<spdlog::logger> live_line_;
  Time shown_at_ = std::chrono::steady_clock::now();
  std::vector<std::string> warnings_;
  uint64_t dropped_warnings_ = 0;
  size_t overruns_logged_ = 0;
  Time warned_at_;
};

}  // namespace riomaster
