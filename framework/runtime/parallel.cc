// The caller offers shares of its tasks to idle helper threads, and takes back any that has not been started by the
// time it has done its own. So it never waits for a thread that is asleep, descheduled or serving another Executor, as
// it would at an OpenMP barrier, and a busy machine costs only the cores that it withholds.

#include "lodc/framework/runtime/parallel.h"

#include <sched.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace lodc {
namespace {

using Clock = std::chrono::steady_clock;

int usable_cores() {
  cpu_set_t cores;
  const bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
  return known ? CPU_COUNT(&cores) : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

/// Spins until `done`, and lets other threads have the core now and then. False if `patience` ran out first.
template <class Done>
bool spin_until(const Done& done, Clock::duration patience = Clock::duration::max()) {
  constexpr int spins_between_yields = 2000;  // some tens of microseconds
  for (Clock::time_point start;;) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    if (start == Clock::time_point()) start = Clock::now();
    if (Clock::now() - start > patience) return false;
    std::this_thread::yield();
  }
}

/// One call of `run_tasks`. Share s is the tasks s, s + shares, and so on.
class Job {
 public:
  Job(int tasks, int shares, Task task, const void* argument)
      : task_(task), argument_(argument), tasks_(tasks), shares_(shares), failed_(tasks) {}

  void run(int share) noexcept {
    for (int k = share; k < tasks_; k += shares_) {
      try {
        task_(argument_, k);
      } catch (...) {
        static std::mutex failures;
        const std::lock_guard lock(failures);
        if (k > failed_) continue;
        failed_ = k;
        error_ = std::current_exception();
      }
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  Task task_;
  const void* argument_;
  int tasks_, shares_, failed_;
  std::exception_ptr error_;
};

/// A thread, and the one cache line through which it is given work.
class alignas(128) Helper {
 public:
  /// False if the helper is busy.
  bool offer(Job* job, int share) {
    State seen = idle;
    while (!state_.compare_exchange_strong(seen, reserved, std::memory_order_acquire)) {
      if (seen != idle && seen != asleep && seen != unborn) return false;
    }
    if (seen == unborn && !start()) return false;  // it stays reserved, so nothing tries again
    share_ = share;
    job_.store(job, std::memory_order_relaxed);
    state_.store(offered, std::memory_order_release);
    if (seen == asleep) sem_post(&alarm_);
    return true;
  }

  /// Waits for the helper to do what it was offered, unless it has not begun. Then it is withdrawn, and this is false.
  bool collect() {
    State seen = state_.load(std::memory_order_acquire);
    if (seen == offered && state_.compare_exchange_strong(seen, idle)) return false;
    spin_until([&] { return state_.load(std::memory_order_acquire) == finished; });
    state_.store(idle, std::memory_order_release);
    return true;
  }

 private:
  enum State : int { unborn, idle, asleep, reserved, offered, running, finished };

  bool start() noexcept {
    sem_init(&alarm_, 0, 0);
    // The thread inherits the mask, so the host program's signals never go to it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = true;
    try {
      std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {
      started = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
  }

  [[noreturn]] void serve() {
    constexpr auto patience = std::chrono::milliseconds(1);
    for (;;) {
      const bool has_offer = spin_until([&] { return state_.load(std::memory_order_relaxed) == offered; }, patience);
      State expected = has_offer ? offered : idle;
      if (!state_.compare_exchange_strong(expected, has_offer ? running : asleep)) continue;
      if (has_offer) {
        job_.load(std::memory_order_relaxed)->run(share_);
        state_.store(finished, std::memory_order_release);
      } else {
        sem_wait(&alarm_);
      }
    }
  }

  std::atomic<State> state_ = unborn;
  int share_ = 0;
  std::atomic<Job*> job_ = nullptr;
  sem_t alarm_{};
};

thread_local bool alone = false;

/// One for each core but the caller's, shared by all Executors. Never destroyed, since the threads never end.
std::span<Helper> helpers() {
  static auto* const all = new std::vector<Helper>(std::min(usable_cores(), most_threads) - 1);
  return *all;
}

}  // namespace

int default_thread_count() {
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): lodc never sets a variable
  const long asked = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  return static_cast<int>(std::min<long>(asked > 0 ? asked : usable_cores(), most_threads));
}

void start_alone() { alone = true; }

bool is_alone() { return alone; }

void run_tasks(int tasks, Task task, const void* argument) {
  alone = false;
  const std::span<Helper> pool = helpers();
  const int shares = std::min(tasks, static_cast<int>(pool.size()) + 1);
  Job job(tasks, shares, task, argument);
  // In order, so that a share goes to the same thread as last time, whose cache holds its data.
  Helper* takers[most_threads];
  int offers = 1;
  for (auto helper = pool.begin(); helper != pool.end() && offers < shares; ++helper) {
    if (helper->offer(&job, offers)) takers[offers++] = &*helper;
  }
  job.run(0);
  for (int share = offers; share < shares; ++share) job.run(share);
  for (int share = offers - 1; share > 0; --share) {
    if (!takers[share]->collect()) job.run(share);
  }
  job.rethrow();
}

}  // namespace lodc
