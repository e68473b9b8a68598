#pragma once

// Counts and totals within sequences. A level counts from 0, the outermost, or from -1, the innermost.

#include "lodc/framework/ir/builder.h"
#include "lodc/operators/sequence/pool.h"

namespace lodc {

/// For each sequence of that level, its number of items: rows, or sequences of the next level.
Var sequence_lengths(const Arg& x, int level = -1);
/// For each item of that level, its place in its sequence, from 0.
Var sequence_positions(const Arg& x, int level = -1);

/// Running totals within each innermost sequence. `exclusive` leaves each row out of its own.
Var sequence_cumsum(const Arg& x, bool exclusive = false, bool reverse = false);
/// The mean square deviation of each column of each innermost sequence; 0 for an empty one.
Var sequence_variance(const Arg& x);
/// The sum of each innermost sequence's rows times their weights: alone, over the sum of the weights (`average`), or
/// over the root of the sum of their squares (`sqrt`).
Var sequence_weighted_pool(const Arg& x, const Var& weight, Pool pool = Pool::sum);
/// Pools all the rows inside each sequence of that level at once. The result has the levels around it.
Var pool_at_level(const Arg& x, int level, Pool pool, double pad_value = 0);

}  // namespace lodc
