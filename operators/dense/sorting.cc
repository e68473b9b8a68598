#include "lodc/operators/dense/sorting.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> sorting_ops() { return {}; }

}  // namespace lodc
