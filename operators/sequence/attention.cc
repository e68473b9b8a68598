#include "lodc/operators/sequence/attention.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> attention_ops() { return {}; }

}  // namespace lodc
