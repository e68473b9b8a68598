#include "lodc/operators/structured/crf.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> crf_ops() { return {}; }

}  // namespace lodc
