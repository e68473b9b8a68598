#include "lodc/operators/control/branch.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> branch_ops() { return {}; }

}  // namespace lodc
