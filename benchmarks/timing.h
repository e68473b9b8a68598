#pragma once

#include <lodc/framework/runtime/executor.h>

#include <chrono>

#include "measure.h"

namespace bench {

using Clock = std::chrono::steady_clock;

inline double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Milliseconds a batch, over passes of all the batches after one that warms up.
struct Timing {
  /// The peers are timed the same way.
  double median;
  /// It includes the stalls that a median hides.
  double mean;
};

Timing timing_of(std::vector<double> passes);

/// With several servers, each has an Executor and a thread, and the figures are those of their joint throughput.
Timing time_batches(const std::shared_ptr<const lodc::Plan>& plan, lodc::Scope& scope,
                    const std::vector<lodc::TensorMap>& batches, const Settings& settings);

}  // namespace bench
