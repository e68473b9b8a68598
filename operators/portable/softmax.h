#pragma once

#include <algorithm>

#include "lodc/operators/kernels/softmax.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// An exponential costs about this many additions.
inline constexpr int64_t softmax_work = 8;

struct SoftmaxParams {
  int axis;
  bool logarithm;
};

template <class T>
void softmax_kernel(const KernelContext& k, const Machine<T>& machine) {
  const SoftmaxParams p = k.params<SoftmaxParams>();
  const auto& loops = kernels::softmax_kernels<T>(machine.device == Device::cpu);
  const Operand x = k.input(0);
  if (x.numel() == 0) return;
  const int64_t count = x.dim(p.axis);
  const int64_t inner = x.numel(p.axis + 1, x.rank());
  const T* in = x.data<T>();
  T* out = k.output(0).data<T>();
  constexpr int64_t block = 64;
  const int64_t blocks = (inner + block - 1) / block;
  machine.parallel_for(x.numel(0, p.axis) * blocks, x.numel() * softmax_work, [&](int64_t begin, int64_t end) {
    if (inner == 1) return loops.runs(in, {nullptr, count}, begin, end, p.logarithm, out);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % blocks * block;
      const int64_t first = task / blocks * count * inner + column;
      loops.columns({in + first, count, std::min(block, inner - column), inner}, p.logarithm, out + first);
    }
  });
}

template <class T>
void sequence_softmax_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto& loops = kernels::softmax_kernels<T>(machine.device == Device::cpu);
  const auto offsets = k.input(0).offsets();
  const int64_t width = k.input(0).width();
  const T* in = k.input(0).data<T>();
  T* out = k.output(0).data<T>();
  // A thread takes the sequences that start in its share of the rows.
  const auto first_from = [&](int64_t row) { return std::ranges::lower_bound(offsets, row) - offsets.begin(); };
  machine.parallel_for(offsets.back(), offsets.back() * width * softmax_work, [&](int64_t begin, int64_t end) {
    if (width == 1) return loops.runs(in, {offsets.data(), 0}, first_from(begin), first_from(end), false, out);
    for (int64_t s = first_from(begin), last = first_from(end); s < last; ++s) {
      const int64_t first = offsets[s] * width;
      loops.columns({in + first, offsets[s + 1] - offsets[s], width, width}, false, out + first);
    }
  });
}

}  // namespace lodc
