#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// The row of `table` for each id. `padding_idx` gives zeros, and any other id outside the table is an error.
Var lookup_table(const Arg& table, const Var& ids, int64_t padding_idx = -1);

/// `ids` as i64, checked to be below `limit`. `ignored` becomes -1, and the k-th id has k * `step` added.
Var checked_index(const Arg& ids, Dim limit, std::optional<int64_t> ignored = std::nullopt, Dim step = 0);

// In the functions below, an index outside the table is no error: it reads `fill`, and is not written.

Var take_rows(const Arg& x, const Var& index, double fill = 0);

struct ScatterOptions {
  /// What to add to, in place of zeros.
  Var base{};
  /// For each index, the row to add, in place of its own.
  Var source{};
  /// One number that multiplies all the rows.
  Var factor{};
};
/// A tensor of `height` rows, to whose row `index[k]` row k of `rows` is added.
Var scatter_rows(const Arg& rows, const Var& index, Dim height, const ScatterOptions& options = {});

/// out[r, c] = x[index[r, c], c]
Var take_elements(const Arg& x, const Var& index);
/// out[index[r, c], c] += x[r, c]
Var scatter_elements(const Arg& x, const Var& index, Dim height);

/// For each of `height` rows, the first place in `index` that names it, or -1.
Var first_occurrence(const Arg& index, Dim height);

}  // namespace lodc
