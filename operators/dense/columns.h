#pragma once

// Indexing along the last axis of a matrix, which `gather` and `take_along_axis` expand into.

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// out[r, c] = x[r, index[r, c]]. An index with one row serves every row.
Var take_columns(const Arg& x, const Var& index);

/// Listed with `indexing_ops`.
OpSchema take_columns_op();
OpSchema scatter_columns_op();

}  // namespace lodc
