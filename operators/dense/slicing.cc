#include "lodc/operators/dense/slicing.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> slicing_ops() { return {}; }

}  // namespace lodc
