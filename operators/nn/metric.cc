#include "lodc/operators/nn/metric.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> metric_ops() { return {}; }

}  // namespace lodc
