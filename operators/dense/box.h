#pragma once

// What transposing, slicing and padding share: a copy along strided axes.

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/layout.h"

namespace lodc {

/// Registers `[]<class T>(const KernelContext&, const kernels::CopyKernels<T>&)` for every type.
template <class Body>
OpSchema with_copy_kernels(OpSchema schema, Body) {
  schema.kernels<float, double, int32_t, int64_t, bool>(
      []<class T>(const KernelContext& k) { Body{}(k, kernels::copy_kernels<T>(false)); });
  schema.kernel(f32, [](const KernelContext& k) { Body{}(k, kernels::copy_kernels<float>(true)); }, Device::cpu);
  return schema;
}

}  // namespace lodc
