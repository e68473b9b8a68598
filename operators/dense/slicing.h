#pragma once

#include <limits>

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Bounds that lie past either end of any axis.
inline constexpr int64_t to_end = std::numeric_limits<int64_t>::max();
inline constexpr int64_t to_start = std::numeric_limits<int64_t>::min();

/// Python's `start:end:step` along one axis. A symbolic bound always counts from the start.
struct SliceRange {
  int axis = 0;
  Dim start = 0;
  Dim end = to_end;
  int64_t step = 1;
};
Var slice(const Arg& x, const std::vector<SliceRange>& ranges);
Var slice(const Arg& x, int axis, Dim start, Dim end = to_end, int64_t step = 1);

/// `paddings` holds how many elements go before and after each axis in turn.
Var pad(const Arg& x, const Shape& paddings, double value = 0);

}  // namespace lodc
