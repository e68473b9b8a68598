#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Groups the ops that `body` adds into a sub-block, and applies it to `inputs`. The body may also read outer
/// variables and make parameters.
std::vector<Var> call(const std::vector<Var>& inputs, const BlockBody& body, Location where = Location::current());

}  // namespace lodc
