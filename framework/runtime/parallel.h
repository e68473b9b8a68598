#pragma once

#include <algorithm>
#include <cstdint>

namespace lodc {

/// The number of threads that an Executor takes unless told otherwise: OpenMP's default.
int default_thread_count();

/// Calls `task(argument, k)` for each k below `tasks`, on a team of `threads`. If any throws, the exception of the
/// lowest k is thrown again once all have ended.
void run_tasks(int threads, int tasks, void (*task)(const void*, int), const void* argument);

/// How many threads are worth waking for `work`, counted in elements streamed through a simple vector loop.
inline int useful_threads(int threads, int64_t work) {
  constexpr int64_t least_work = 24'000;  // about 2 µs, twice what it costs to wake a thread and wait for it
  return static_cast<int>(std::clamp<int64_t>(work / least_work, 1, threads));
}

/// Splits [0, count) into at most `parts` even ranges, and calls `body(begin, end)` on each. The split depends on
/// nothing else, so results repeat.
template <class Body>
void parallel_ranges(int threads, int parts, int64_t count, const Body& body) {
  if (count <= 0) return;
  if (parts <= 1 || count == 1) return body(int64_t{0}, count);
  const auto tasks = static_cast<int>(std::min<int64_t>(parts, count));
  const auto task = [&](int k) { body(count * k / tasks, count * (k + 1) / tasks); };
  run_tasks(
      threads, tasks, [](const void* argument, int k) { (*static_cast<decltype(&task)>(argument))(k); }, &task);
}

/// Calls `body(begin, end)` over [0, count), on as many threads as `work` in all makes worthwhile.
template <class Body>
void parallel_for(int threads, int64_t count, int64_t work, const Body& body) {
  parallel_ranges(threads, useful_threads(threads, work), count, body);
}

}  // namespace lodc
