#pragma once

#include "lodc/framework/ir/program.h"

namespace lodc {

/// Fails unless every variable is defined once, before its uses and in their block, with the type that its op's shape
/// rule gives. A Builder keeps this true; a pass or a hand edit of an OpDesc may not.
void verify(const Program& program);

}  // namespace lodc
