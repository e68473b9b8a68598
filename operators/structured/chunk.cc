#include "lodc/operators/structured/chunk.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> chunk_ops() { return {}; }

}  // namespace lodc
