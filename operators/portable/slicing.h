#pragma once

#include <span>

#include "lodc/operators/portable/layout.h"

namespace lodc {

struct StridedCopy {
  Shape starts;
  Ints steps;
  bool spread = false;
  double fill = 0;
};

/// The elements that both tensors have.
inline Box shared_box(const KernelContext& k) {
  const auto& how = k.params<StridedCopy>();
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  Box box;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const kernels::Overlap run = how.spread
                                     ? kernels::overlap(k.size(axis), how.steps[axis], x.dim(axis), out.dim(axis))
                                     : kernels::overlap(k.size(axis), how.steps[axis], out.dim(axis), x.dim(axis));
    const int64_t from_stride = x.numel(axis + 1, x.rank());
    const int64_t to_stride = out.numel(axis + 1, x.rank());
    box.from += (how.spread ? run.narrow_first : run.wide_first) * from_stride;
    box.to += (how.spread ? run.wide_first : run.narrow_first) * to_stride;
    if (run.count == 1) continue;
    const int64_t step = run.count == 0 ? 0 : how.steps[axis];
    box.add({run.count, how.spread ? from_stride : from_stride * step, how.spread ? to_stride * step : to_stride});
  }
  return box;
}

template <class T>
void strided_copy_kernel(const KernelContext& k, const kernels::CopyKernels<T>& loops) {
  const std::span<T> out = k.output(0).values<T>();
  if (out.empty()) return;
  const Box box = shared_box(k);
  if (box.numel < std::ssize(out)) {
    k.parallel_for(std::ssize(out), std::ssize(out) / 2, [&](int64_t begin, int64_t end) {
      loops.fill(static_cast<T>(k.params<StridedCopy>().fill), end - begin, out.data() + begin);
    });
  }
  box.copy(k, loops, k.input(0).data<T>(), out.data());
}

}  // namespace lodc
