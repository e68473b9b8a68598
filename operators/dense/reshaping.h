#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Removes these axes of size 1; if none is given, each axis that is a literal 1.
Var squeeze(const Arg& x, const std::vector<int64_t>& axes = {});
/// Inserts an axis of size 1 at each of these places in turn.
Var unsqueeze(const Arg& x, const std::vector<int64_t>& axes);
/// A matrix whose rows are the axes before `axis`.
Var flatten(const Arg& x, int axis = 1);

/// Joins tensors of one shape along a new axis.
Var stack(const std::vector<Var>& xs, int axis = 0, Location where = Location::current());
std::vector<Var> unstack(const Arg& x, int axis = 0);

/// Repeats `x` so many times along each of its last axes.
Var tile(const Arg& x, const Shape& repeat_times);

}  // namespace lodc
