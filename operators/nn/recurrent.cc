#include "lodc/operators/nn/recurrent.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> recurrent_ops() { return {}; }

}  // namespace lodc
