#pragma once

// A run fails if an index given to one of these is out of range.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// 0, step, 2 * step and so on, as `count` values of i64.
Var arange(const Builder& builder, Dim count, Dim step = 1, Location where = Location::current());

/// The slices of `x` along `axis` that `index` names. The axes of `index` take the place of that axis.
Var gather(const Arg& x, const Var& index, int axis = 0);
/// For each element of `index`, the element of `x` at the same place, except along `axis`.
Var take_along_axis(const Arg& x, const Var& index, int axis = -1);
/// `x` with the rows `ids` replaced by `updates`. Of rows with one id the last wins; without `overwrite`, their sum.
Var scatter(const Arg& x, const Var& ids, const Var& updates, bool overwrite = true);

/// `depth` numbers for each id, of which the id-th is 1. They take the place of a last axis of 1.
Var one_hot(const Arg& ids, Dim depth, DType dtype = f32);

}  // namespace lodc
