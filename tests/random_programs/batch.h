#pragma once

#include <lodc/lodc.h>

#include "random_programs/random.h"

namespace lodc::test {

/// Every integer that a random program holds is below this, so any can be looked up.
inline constexpr int vocabulary = 6;

/// The feeds of every random program. `x` and `ids` share their levels. `twin` is fed apart with the same offsets, and
/// `other` with other innermost lengths. `dense` has a row for each outermost sequence.
struct FeedSpec {
  DType dtype;
  int depth;
  int64_t width;
};

/// The feeds of `count` outermost sequences, each as a batch of its own. Any sequence may be empty.
std::vector<TensorMap> random_examples(Random& random, const FeedSpec& spec, int count);
TensorMap batch_of(const FeedSpec& spec, const std::vector<TensorMap>& examples);

/// The rows and sequences of `parts`, after those of `first`.
LoDTensor appended(const LoDTensor& first, const std::vector<LoDTensor>& parts);

}  // namespace lodc::test
