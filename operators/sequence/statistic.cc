#include "lodc/operators/sequence/statistic.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> statistic_ops() { return {}; }

}  // namespace lodc
