#pragma once

#include "lodc/operators/kernels/dense.h"

namespace lodc::kernels {

/// The product through oneDNN, on the calling thread alone.
void gemm(const Product<float>& product);

}  // namespace lodc::kernels
