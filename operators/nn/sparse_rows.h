#pragma once

// Ops that work on the rows of a table that an index names, at a cost that does not depend on the table's height.

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct DistinctIndex {
  /// Each row that is named, once, and then -1 up to the total length of the indices.
  Var rows;
  /// For each index, where its rows are in `rows`.
  std::vector<Var> slots;
};
DistinctIndex distinct_index(const std::vector<Var>& index, Dim height, Location where = Location::current());

/// `base`, with row k of `rows` in place of its row `index[k]`.
Var put_rows(const Arg& base, const Var& index, const Var& rows);

/// 0 if all that `scatter_rows` would add from these operands is finite, and otherwise the first number that is not.
Var probe_rows(const Arg& rows, const Var& index, Dim height, const Var& source = {});

std::vector<OpSchema> sparse_row_ops();

}  // namespace lodc
