#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

Var softmax(const Arg& x, int axis = -1);
Var log_softmax(const Arg& x, int axis = -1);
/// Over the rows of each sequence, for each column apart.
Var sequence_softmax(const Arg& x);

/// Swaps `axis` with the last axis, which is its own inverse.
Var swap_with_last(const Arg& x, int axis);

}  // namespace lodc
