#pragma once

#include "lodc/operators/kernels/product.h"

namespace lodc::kernels {

/// Products in the widest vector instructions that this processor has, on the calling thread alone.
const ProductKernels<float>& vector_products();

}  // namespace lodc::kernels
