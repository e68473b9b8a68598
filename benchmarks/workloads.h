#pragma once

#include <lodc/lodc.h>

#include <string>

namespace bench {

/// A model over the feed `words`, with labels in `genres` or `tags`. docs/performance.md describes each.
struct Network {
  lodc::Var prediction;
  lodc::Var loss;
};

/// `width` is that of the embedding, and every other width follows it. 0 takes the workload's usual one.
Network build_workload(const std::string& name, const lodc::Builder& b, int64_t width);

/// Adds SGD on the embedding and Adam on every other parameter, as the peers have.
void add_training(const lodc::Var& loss);

}  // namespace bench
