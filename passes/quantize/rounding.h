#pragma once

// The arithmetic of quantising one tensor of weights, whose rows are its channels.

#include <optional>
#include <span>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// Weight k of row r is about `codes[r, k] * scale[r] * balance[k]`.
struct RoundedWeights {
  LoDTensor codes;
  LoDTensor scale;
  std::optional<LoDTensor> balance;
  double error = 0;
};

/// `peaks` has the largest magnitude that each column was seen to be multiplied by, or is empty. Fails for a weight
/// that is not finite.
RoundedWeights round_weights(const LoDTensor& weights, std::span<const float> peaks);

}  // namespace lodc
