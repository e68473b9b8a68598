#include "lodc/operators/control/scan.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> scan_ops() { return {}; }

}  // namespace lodc
