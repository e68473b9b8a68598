#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

Var uniform_random(const Builder& builder, const Shape& shape, DType dtype = f32, double min = -1, double max = 1,
                   Location where = Location::current());
Var gaussian_random(const Builder& builder, const Shape& shape, DType dtype = f32, double mean = 0, double std = 1,
                    Location where = Location::current());

/// Zeroes each element with this probability and scales up the rest, so that inference passes `x` through.
Var dropout(const Arg& x, double probability);

}  // namespace lodc
