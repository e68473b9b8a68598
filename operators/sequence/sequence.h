#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Repeats item i of `x` (a sequence, or a row if it has no LoD) as often as sequence i of that level of `y` is long.
Var sequence_expand(const Arg& x, const Var& y, int ref_level = -1);
/// Repeats row i of `x` over sequence i of `y`. The result has the LoD of `y`.
Var sequence_expand_as(const Arg& x, const Var& y);
/// Joins the `length` rows from `start` places after each row, and multiplies them by `filter`.
Var sequence_conv(const Arg& x, const Var& filter, int64_t length, int64_t start, const Var& padding = {});
/// Drops each id that is among `tokens`.
Var sequence_erase(const Arg& x, const std::vector<int64_t>& tokens);

}  // namespace lodc
