#pragma once

// Ops that move rows within their innermost sequences. The levels around those are kept.

#include "lodc/framework/ir/builder.h"
#include "lodc/operators/sequence/selection.h"

namespace lodc {

/// Sequence i of the result is sequence i of each input in turn.
Var sequence_concat(const std::vector<Var>& xs, Location where = Location::current());
Var sequence_reverse(const Arg& x);
/// For each id, it and the `win_size` - 1 that follow; `pad_value` past the end of its sequence.
Var sequence_enumerate(const Arg& ids, int64_t win_size, int64_t pad_value = 0);
/// `x` with each of `updates` added at its id, in the row that has the number of its sequence.
Var sequence_scatter(const Arg& x, const Var& ids, const Var& updates);
/// out[t] = the sum of filter[w] * x[t + w], as far as the sequence goes.
Var row_conv(const Arg& x, const Var& filter);

}  // namespace lodc
