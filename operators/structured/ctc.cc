#include "lodc/operators/structured/ctc.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> ctc_ops() { return {}; }

}  // namespace lodc
