#pragma once

#include <algorithm>

#include "lodc/operators/portable/context.h"

namespace lodc {

/// Between rows of `count` elements, one for each index, and rows of `width` that the indices point into.
template <class T, bool Scatter>
void move_columns(const KernelContext& k) {
  const int64_t rows = k.input(0).dim(0);
  k.parallel_for(rows, rows * k.input(1).dim(1) * 4 + k.output(0).numel(), [&k](int64_t begin, int64_t end) {
    const int64_t count = k.input(1).dim(1);
    const int64_t stride = k.input(1).dim(0) == 1 ? 0 : count;
    const int64_t width = Scatter ? k.output(0).dim(1) : k.input(0).dim(1);
    const T* x = k.input(0).data<T>() + begin * (Scatter ? count : width);
    T* out = k.output(0).data<T>() + begin * (Scatter ? width : count);
    const int64_t* index = k.input(1).data<int64_t>();
    for (int64_t row = begin; row < end; ++row, x += Scatter ? count : width, out += Scatter ? width : count) {
      if constexpr (Scatter) std::fill_n(out, width, T{0});
      const int64_t* ids = index + row * stride;
#pragma GCC unroll 4
      for (int64_t c = 0; c < count; ++c) {
        const int64_t id = ids[c];
        if (!kernels::in_range(id, width)) [[unlikely]]
          refuse_index(id, row * stride + c, width);
        if constexpr (Scatter) {
          out[id] += x[c];
        } else {
          out[c] = x[id];
        }
      }
    }
  });
}

}  // namespace lodc
