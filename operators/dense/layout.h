#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// The same elements under another shape and LoD, at no cost. Adds no op if `x` already has them.
Var view(const Arg& x, const Shape& shape, const LoD& lod = {});
/// In `shape`, 0 keeps that dimension of `x`, and one -1 takes what is left.
Var reshape(const Arg& x, const Shape& shape);
Var stop_gradient(const Arg& x);

Var concat(const std::vector<Var>& xs, int axis = 0, Location where = Location::current());
/// Into `parts` of equal size.
std::vector<Var> split(const Arg& x, int parts, int axis);
/// Into parts of these sizes, one of which may be -1.
std::vector<Var> split(const Arg& x, const Shape& sections, int axis);
Var transpose(const Arg& x, const std::vector<int64_t>& axes);

}  // namespace lodc
