#pragma once

#include <vector>

#include "lodc/passes/backward/backward.h"

namespace lodc {

struct BackwardRequest {
  std::vector<VarId> targets;
  /// Empty for ones.
  std::vector<VarId> seeds;
  std::vector<VarId> inputs;
  std::vector<VarId> stop;
  Location where;
};

/// Walks the root block in reverse, calling each op's grad-op maker. Returns a gradient for each input.
std::vector<Gradient> differentiate(Program& program, const BackwardRequest& request);

}  // namespace lodc
