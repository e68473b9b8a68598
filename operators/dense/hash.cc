#include "lodc/operators/dense/hash.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> hash_ops() { return {}; }

}  // namespace lodc
