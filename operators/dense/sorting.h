#pragma once

// NaN sorts as the largest value, and of equal values the first comes first.

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct Sorted {
  Var values;
  /// Where each value was along the axis.
  Var indices;
};
/// The `k` largest values along an axis, largest first; or the smallest, smallest first.
Sorted top_k(const Arg& x, Dim k, int axis = -1, bool largest = true);
Sorted argsort(const Arg& x, int axis = -1, bool descending = false);

// Either gives the position of the first NaN if there is one.
Var arg_max(const Arg& x, int axis = -1, bool keep_dim = false);
Var arg_min(const Arg& x, int axis = -1, bool keep_dim = false);

/// Running totals along an axis. With `exclusive`, each leaves out its own element.
Var cumsum(const Arg& x, int axis = -1, bool exclusive = false, bool reverse = false);

}  // namespace lodc
