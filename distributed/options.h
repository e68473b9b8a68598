#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lodc/framework/runtime/profile.h"

namespace lodc::mpi {

struct Options {
  /// 0 takes `OMP_NUM_THREADS`, or else this rank's share of its machine's cores. All ranks use the least that any has,
  /// since the bits of a sum can depend on it.
  int threads = 0;
  /// Dense gradients are sent once this many bytes of them are ready.
  int64_t bucket_bytes = int64_t{1} << 20;
  /// Feeds whose rows are not examples, such as candidates that every example is scored against. Every rank is given
  /// the same. Those of a fixed shape need not be listed.
  std::vector<std::string> shared_feeds{};
  /// Types of op, such as your own, that you know to keep the examples of a batch apart.
  std::vector<std::string> example_wise{};
  /// Records every kernel call here. It must outlive the Executor.
  Profile* profile = nullptr;
};

}  // namespace lodc::mpi
