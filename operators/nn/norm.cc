#include "lodc/operators/nn/norm.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> norm_ops() { return {}; }

}  // namespace lodc
