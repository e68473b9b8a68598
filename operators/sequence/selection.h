#pragma once

// Ops that keep some of the rows or sequences.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// From innermost sequence i, `length[i]` rows that start `offset[i]` into it.
Var sequence_slice(const Arg& x, const Var& offset, const Var& length);

/// The sequences of `level` that `index` names, counted over the whole batch, with all that is inside them. The levels
/// around them are those of `index`.
Var sequence_gather(const Arg& x, const Var& index, int level = 0);

struct TopRows {
  Var out;
  /// The rows of `x` that they come from.
  Var indices;
};
/// The `k` greatest values of each innermost sequence in order, for each column apart. A shorter one gives all it has.
TopRows sequence_topk(const Arg& x, int64_t k, bool largest = true);

}  // namespace lodc
