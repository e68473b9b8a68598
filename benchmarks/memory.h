#pragma once

#include <lodc/framework/runtime/executor.h>

namespace bench {

/// In bytes.
struct MemoryUse {
  /// The arena and the peak of what is live in it, for the batch with the highest ratio of the two.
  int64_t arena = 0;
  int64_t live = 0;
  /// How far a new Executor raises the heap in a pass over the batches. Known only if heap_counter.cc is preloaded.
  std::optional<int64_t> added{};
};

/// `scope` must hold the parameters already, or they count as added.
MemoryUse memory_use(const std::shared_ptr<const lodc::Plan>& plan, lodc::Scope& scope,
                     const std::vector<lodc::TensorMap>& batches, int threads);

}  // namespace bench
