#include "lodc/framework/runtime/parallel.h"

#include <omp.h>

#include <exception>

namespace lodc {

int default_thread_count() { return omp_get_max_threads(); }

void run_tasks(int threads, int tasks, void (*task)(const void*, int), const void* argument) {
  std::exception_ptr error;
  int failed = tasks;
  // Always the whole team: OpenMP keeps one team ready, and makes and ends threads when its size changes.
#pragma omp parallel num_threads(threads)
  for (int k = omp_get_thread_num(); k < tasks; k += omp_get_num_threads()) {
    try {
      task(argument, k);
    } catch (...) {
#pragma omp critical(lodc_task_error)
      if (k < failed) {
        failed = k;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace lodc
