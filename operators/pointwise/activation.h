#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

Var square(const Arg& x);
Var sqrt(const Arg& x);
Var rsqrt(const Arg& x);
Var reciprocal(const Arg& x);
Var pow(const Arg& x, double exponent);
Var exp(const Arg& x);
Var log(const Arg& x);
Var sin(const Arg& x);
Var cos(const Arg& x);
Var erf(const Arg& x);
Var abs(const Arg& x);
Var sign(const Arg& x);
Var floor(const Arg& x);
Var clip(const Arg& x, double min, double max);

Var relu(const Arg& x);
Var leaky_relu(const Arg& x, double alpha = 0.02);
Var elu(const Arg& x, double alpha = 1);
Var sigmoid(const Arg& x);
Var tanh(const Arg& x);
Var softplus(const Arg& x);
Var swish(const Arg& x, double beta = 1);
Var gelu(const Arg& x, bool approximate = false);

}  // namespace lodc
