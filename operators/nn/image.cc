#include "lodc/operators/nn/image.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> image_ops() { return {}; }

}  // namespace lodc
