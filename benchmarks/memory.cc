#include "memory.h"

#include <dlfcn.h>
#include <lodc/framework/runtime/frame.h>
#include <lodc/passes/lower/lower.h>

#include <algorithm>

namespace bench {
namespace {

/// The most bytes of the arena that hold something during any one call: no layout could do with less.
int64_t peak_of_live_bytes(const lodc::Plan& plan, const lodc::TensorMap& feeds) {
  lodc::Frame frame(plan, 1, std::nullopt);
  for (size_t k = 0; k < plan.feeds.size(); ++k) {
    const lodc::LoDTensor& tensor = feeds.at(plan.feeds[k].name);
    frame.inputs[k] = {tensor.data(), tensor.dims(), {tensor.lod().begin(), tensor.lod().end()}};
  }
  frame.begin();
  frame.arena_bound();  // evaluates the sizes of every stage

  const std::vector<lodc::Lifetime> lives = lodc::lifetimes(plan);
  std::vector<int64_t> live(plan.calls.size() + 1);
  for (const lodc::Plan::Stage& stage : plan.stages) {
    for (const int buffer : stage.buffers) {
      for (int call = lives[buffer].first; call <= lives[buffer].last; ++call)
        live[call] += frame.state.sizes[plan.buffers[buffer].bytes];
    }
  }
  return std::ranges::max(live);
}

}  // namespace

MemoryUse memory_use(const std::shared_ptr<const lodc::Plan>& plan, lodc::Scope& scope,
                     const std::vector<lodc::TensorMap>& batches, int threads) {
  const auto heap_mark = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "heap_mark"));
  const auto heap_rise = reinterpret_cast<int64_t (*)()>(dlsym(RTLD_DEFAULT, "heap_rise"));
  MemoryUse use;
  if (heap_mark != nullptr) heap_mark();
  lodc::Executor executor(plan, scope, {.threads = threads});
  for (const lodc::TensorMap& feeds : batches) executor.run(feeds);
  if (heap_rise != nullptr) use.added = heap_rise();

  double worst = 0;
  for (const lodc::TensorMap& feeds : batches) {
    const auto arena = static_cast<int64_t>(executor.arena_bytes(feeds));
    const int64_t live = peak_of_live_bytes(*plan, feeds);
    if (const double ratio = static_cast<double>(arena) / static_cast<double>(live); ratio > worst) {
      worst = ratio;
      use.arena = arena;
      use.live = live;
    }
  }
  return use;
}

}  // namespace bench
