#pragma once

#include <algorithm>
#include <cstdint>

namespace lodc {

inline constexpr int most_threads = 1024;

/// The threads that an Executor takes unless told otherwise: `OMP_NUM_THREADS`, or else the cores that it may run on.
int default_thread_count();

using Task = void (*)(const void* argument, int k);

/// Calls `task(argument, k)` for each k below `tasks`, on this thread and whichever helper threads are free. Tasks must
/// not wait for each other. If any throws, the exception of the lowest k is thrown again once all have ended.
void run_tasks(int tasks, Task task, const void* argument);

/// How many threads could be worth using for `work`, counted in elements streamed through a simple vector loop.
inline int useful_threads(int threads, int64_t work) {
  constexpr int64_t least_work = 18'000;  // about 1.3 µs, twice what it can cost to hand a task over and wait for it
  return static_cast<int>(std::clamp<int64_t>(work / least_work, 1, threads));
}

/// Marks the start of a run on this thread.
void start_alone();
/// True until the run first uses helpers.
bool is_alone();

/// How many threads to use now. A run that is still alone has all its data in one core's cache, so it needs more work.
inline int threads_for(int threads, int64_t work) {
  const int useful = useful_threads(threads, work);
  return useful > 1 && is_alone() && useful_threads(2, work / 3) == 1 ? 1 : useful;
}

/// Splits [0, count) into at most `parts` even ranges, and calls `body(begin, end)` on each. The split depends on
/// nothing else, so results repeat.
template <class Body>
void parallel_ranges(int parts, int64_t count, const Body& body) {
  if (count <= 0) return;
  if (parts <= 1 || count == 1) return body(int64_t{0}, count);
  const auto tasks = static_cast<int>(std::min<int64_t>(parts, count));
  const auto task = [&body, count, tasks](int k) { body(count * k / tasks, count * (k + 1) / tasks); };
  run_tasks(tasks, [](const void* argument, int k) { (*static_cast<decltype(&task)>(argument))(k); }, &task);
}

/// Calls `body(begin, end)` over [0, count), on as many threads as `work` in all makes worthwhile.
template <class Body>
void parallel_for(int threads, int64_t count, int64_t work, const Body& body) {
  parallel_ranges(threads_for(threads, work), count, body);
}

}  // namespace lodc
