#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "riomaster/status.h"

namespace riomaster {

// Takes a flag's text. The error says what is expected.
using FlagSetter = std::function<Status(const std::string&)>;

struct Flag {
  std::string name;
  std::string value;  // What the help calls its value. A switch has none.
  std::string help;
  FlagSetter set;
  std::string alias;
  bool bare_environment = false;  // NAME works too, beside RIOMASTER_NAME.
};

struct Command {
  std::string usage;  // What follows the command's name in its help.
  std::vector<Flag> flags;
  bool environment = false;  // Whether RIOMASTER_<NAME> sets flags that are not given.
};

// Takes one dash or two, = or a space, and dashes for underscores, and returns the other arguments.
// Prints and exits for --help and --version.
StatusOr<std::vector<std::string>> ParseFlags(const Command& command,
                                              std::span<const std::string> arguments);

// For programs that take only flags.
Status RefuseArguments(const std::vector<std::string>& arguments);

StatusOr<bool> ParseSwitch(const std::string& text);
// Also takes the suffixes K, M and G, with or without B or iB, as powers of 1024 if `is_size`.
StatusOr<uint64_t> ParseNumber(const std::string& text, uint64_t least, uint64_t most,
                               bool is_size = false);
StatusOr<std::chrono::nanoseconds> ParseDuration(const std::string& text, bool allow_zero);

// The targets below must outlive the parsing, and may be optionals.

template <class Target, class Parse>
FlagSetter Into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) -> Status {
    RIO_ASSIGN_OR_RETURN(target, parse(text));
    return {};
  };
}

template <class Target>
FlagSetter Text(Target& target) {
  return Into(target, [](const std::string& text) { return StatusOr<std::string>(text); });
}

// Each use of the flag adds to the list.
inline FlagSetter Texts(std::vector<std::string>& target) {
  return [&target](const std::string& text) {
    if (!text.empty()) target.push_back(text);
    return Status();
  };
}

template <class Target>
FlagSetter Switch(Target& target) {
  return Into(target, ParseSwitch);
}

template <class Target>
FlagSetter Number(Target& target, uint64_t least, uint64_t most) {
  return Into(target, [=](const std::string& text) { return ParseNumber(text, least, most); });
}

inline FlagSetter Size(uint64_t& target, uint64_t least, uint64_t most) {
  return Into(target, [=](const std::string& text) {
    return ParseNumber(text, least, most, /*is_size=*/true);
  });
}

// Rounds up, so that a short time never becomes none.
template <class Time>
FlagSetter Period(Time& target, bool allow_zero = false) {
  return Into(target, [=](const std::string& text) -> StatusOr<Time> {
    RIO_ASSIGN_OR_RETURN(const std::chrono::nanoseconds time, ParseDuration(text, allow_zero));
    return std::chrono::ceil<Time>(time);
  });
}

}  // namespace riomaster
