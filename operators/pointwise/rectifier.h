#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

Var relu6(const Arg& x, double threshold = 6);
Var softsign(const Arg& x);
Var logsigmoid(const Arg& x);
Var hard_sigmoid(const Arg& x, double slope = 0.2, double offset = 0.5);
Var hard_swish(const Arg& x);
/// `alpha` is one slope for all negative values, one for each channel (axis 1), or one for each element of a row.
Var prelu(const Arg& x, const Var& alpha);

}  // namespace lodc
