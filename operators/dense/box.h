#pragma once

// What transposing, slicing and padding share: a copy along strided axes.

#include "lodc/operators/kernels/strided.h"
#include "lodc/operators/op_support.h"

namespace lodc {

/// The elements to copy, with neighbouring axes merged where that makes longer runs.
struct Box {
  std::array<kernels::BoxAxis, max_rank> axes{};
  int rank = 0;
  int64_t from = 0;
  int64_t to = 0;
  int64_t numel = 1;

  void add(const kernels::BoxAxis& axis) {
    if (axis.count == 1) return;
    numel *= axis.count;
    kernels::BoxAxis& outer = axes[std::max(rank - 1, 0)];
    if (rank > 0 && outer.from_stride == axis.count * axis.from_stride &&
        outer.to_stride == axis.count * axis.to_stride) {
      outer = {outer.count * axis.count, axis.from_stride, axis.to_stride};
    } else {
      axes[rank++] = axis;
    }
  }

  /// Threads share out whole matrices if there are enough, and otherwise the longest axis.
  template <class T>
  void copy(const KernelContext& k, const kernels::CopyKernels<T>& loops, const T* source, T* target) const {
    if (numel == 0) return;
    if (rank == 0) return void(target[to] = source[from]);
    const auto longest = std::ranges::max_element(axes, {}, &kernels::BoxAxis::count) - axes.begin();
    const auto shared = rank > 2 && axes[0].count >= 4 * k.threads() ? 0 : longest;
    k.parallel_for(axes[shared].count, numel, [&](int64_t begin, int64_t end) {
      auto part = axes;
      part[shared].count = end - begin;
      loops.copy_box(source + from + begin * part[shared].from_stride, part.data(), rank,
                     target + to + begin * part[shared].to_stride);
    });
  }
};

/// Registers `[]<class T>(const KernelContext&, const kernels::CopyKernels<T>&)` for every type.
template <class Body>
OpSchema with_copy_kernels(OpSchema schema, Body) {
  schema.kernels<float, double, int32_t, int64_t, bool>(
      []<class T>(const KernelContext& k) { Body{}(k, kernels::copy_kernels<T>(false)); });
  schema.kernel(
      f32, [](const KernelContext& k) { Body{}(k, kernels::copy_kernels<float>(true)); }, Device::cpu);
  return schema;
}

}  // namespace lodc
