#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace lodc {

struct RunState;

/// The kernel calls of some runs of one Executor.
struct Profile {
  using Clock = std::chrono::steady_clock;

  struct Event {
    /// Its place in the plan.
    int call;
    std::string kernel;
    /// The user's op and line.
    std::string source;
    /// From the first event, leaving out the time that recording took.
    double start_seconds;
    double seconds;
    int64_t operations;
    int64_t bytes;
  };
  std::vector<Event> events;
  /// The values of the plan's sizes in the last run.
  std::vector<int64_t> sizes;

  /// Adds one event for `count` calls that ran side by side and have just ended.
  void record(const RunState& state, int first_call, int count, Clock::time_point start);
};

/// A table of the calls, slowest first, with the mean over runs.
std::string to_string(const Profile& profile);

}  // namespace lodc
