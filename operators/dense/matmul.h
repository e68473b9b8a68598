#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// alpha * x * y over the last two axes. Earlier axes broadcast.
Var matmul(const Arg& x, const Var& y, bool transpose_x = false, bool transpose_y = false, double alpha = 1);
/// The product of `x` and `y` seen as matrices, whose rows are their first so many axes.
Var mul(const Arg& x, const Var& y, int x_num_col_dims = 1, int y_num_col_dims = 1);

}  // namespace lodc
