#include "lodc/operators/nn/training.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> training_ops() { return {}; }

}  // namespace lodc
