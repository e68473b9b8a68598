#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

// Over the given axes, or over all of them if none is given.
Var reduce_sum(const Arg& x, const std::vector<int64_t>& axes = {}, bool keep_dim = false);
Var reduce_mean(const Arg& x, const std::vector<int64_t>& axes = {}, bool keep_dim = false);
Var reduce_max(const Arg& x, const std::vector<int64_t>& axes = {}, bool keep_dim = false);
Var reduce_min(const Arg& x, const std::vector<int64_t>& axes = {}, bool keep_dim = false);

/// Of all the elements, with the shape [1].
Var mean(const Arg& x);

}  // namespace lodc
