#include "lodc/operators/sequence/padding.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> padding_ops() { return {}; }

}  // namespace lodc
