#include "lodc/operators/sequence/restructure.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> restructure_ops() { return {}; }

}  // namespace lodc
