#pragma once

// Small checks and spellings that the parts of the core share.

#include <fmt/format.h>

#include <charconv>

#include "master/core/state.h"
#include "riomaster/errors.h"

namespace riomaster {

inline constexpr size_t kTokenDigits =
    13;  // In base 32, so that a std::string needs no allocation.

// Ids count up. Multiplied by an odd number, a mistyped token is not a neighbour's.
inline constexpr uint64_t kScramble = 0x9e3779b97f4a7c15;
inline constexpr uint64_t kUnscramble = 0xf1de83e19937733d;
static_assert(kScramble * kUnscramble == 1);

inline std::string TokenOf(LeaseId id) {
  id *= kScramble;
  std::string token(kTokenDigits, '0');
  for (size_t i = kTokenDigits; i-- > 0; id >>= 5)
    token[i] = "0123456789abcdefghijklmnopqrstuv"[id & 31];
  return token;
}

inline const Lease* FindLease(const State& state, const std::string& token) {
  LeaseId id = 0;
  const char* end = token.data() + token.size();
  const auto [stop, error] = std::from_chars(token.data(), end, id, 32);
  const bool whole = token.size() == kTokenDigits && stop == end && error == std::errc();
  return whole ? state.FindLease(id * kUnscramble) : nullptr;
}

// A request may ask for more, and gets this much.
inline constexpr uint64_t kMaxTasksPerReply = 4096;
inline constexpr uint64_t kMaxSpansPerReply = 16384;  // The task that crosses it is sent whole.

inline GetTaskReply InState(std::string_view state) { return {.state = std::string(state)}; }

// Without a lease.
inline Task TaskOf(const Dataset& data, const PassOrder& order, const TaskRun& run,
                   bool span_per_chunk) {
  Location at = data.Locate(run.task, run.begin, run.end, order.TaskKey(run.task), span_per_chunk);
  return {.id = run.task,
          .position = run.begin,
          .skip = at.skip,
          .records = run.size(),
          .spans = std::move(at.spans)};
}

inline Status CheckLength(std::string_view field, const std::string& value) {
  if (value.size() <= kMaxNameBytes) return {};
  return kBadRequest(
      fmt::format("field \"{}\" is over the limit of {} bytes", field, kMaxNameBytes));
}

inline Status CheckPresent(std::string_view field, const std::string& value) {
  if (value.empty()) return kBadRequest(fmt::format("field \"{}\" is required", field));
  return CheckLength(field, value);
}

inline Status CheckNotSuperseded(const DatasetState& dataset, const std::string& trainer) {
  const std::string& owner = dataset.meta.owner;
  if (owner.empty() || owner == trainer) return {};
  return kSuperseded(
      fmt::format("trainer {} has taken over dataset {} with an exclusive Restore; only another "
                  "Restore takes it back",
                  owner, dataset.name()));
}

}  // namespace riomaster
