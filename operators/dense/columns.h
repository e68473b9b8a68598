#pragma once

// Indexing along the last axis of a matrix, which `gather` and `take_along_axis` expand into.

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// out[r, c] = x[r, index[r, c]]. An index with one row serves every row.
Var take_columns(const Arg& x, const Var& index);

/// Fails as `checked_index` does, for a kernel that checks its indices as it uses them.
[[noreturn]] void refuse_index(int64_t id, int64_t position, int64_t limit);

/// Listed with `indexing_ops`.
OpSchema take_columns_op();
OpSchema scatter_columns_op();

}  // namespace lodc
