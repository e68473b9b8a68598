#pragma once

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// The row kernels in the widest vector instructions that this processor has.
const RowKernels<float>& vector_rows();

/// While it lives, this thread reads and writes subnormal floats as 0. Many processors are a hundred times slower on
/// them, and the moments of a parameter that gets no gradient decay into that range and stay there.
class FlushSubnormals {
 public:
  explicit FlushSubnormals(bool active);
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals();

 private:
  [[maybe_unused]] bool active_;
  [[maybe_unused]] unsigned saved_ = 0;
};

}  // namespace lodc::kernels
