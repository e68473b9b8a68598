#pragma once

#include <lodc/lodc.h>

#include <map>
#include <string>

namespace bench {

/// A model over the feed `words`, with labels in `genres` or `tags`. docs/performance.md describes each.
struct Network {
  lodc::Var prediction;
  lodc::Var loss;
};

const std::map<std::string, Network (*)(const lodc::Builder&)>& workloads();

/// Adds SGD on the embedding and Adam on every other parameter, as the peers have.
void add_training(const lodc::Var& loss);

}  // namespace bench
