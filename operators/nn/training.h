#pragma once

#include "lodc/framework/runtime/non_finite_gradient.h"
#include "lodc/operators/nn/sparse_rows.h"

namespace lodc {

/// `value`, once each of `gradients` is known to be finite. Otherwise the run throws NonFiniteGradient with the
/// matching one of `names`. The check runs only if the result is used.
Var require_finite(const std::vector<Var>& gradients, const std::vector<std::string>& names, const Var& value,
                   Location where = Location::current());

/// The 2-norm of all the elements together, as an f64 of rank 0. With `names`, it checks as `require_finite` does.
Var global_norm(const std::vector<Var>& gradients, const std::vector<std::string>& names = {},
                Location where = Location::current());

}  // namespace lodc
