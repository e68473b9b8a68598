#pragma once

#include "lodc/operators/kernels/sequence.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

struct SequenceCumsumParams {
  bool exclusive;
  bool reverse;
};

template <class T>
void sequence_cumsum_kernel(const KernelContext& k, const Machine<T>& machine) {
  const SequenceCumsumParams p = k.params<SequenceCumsumParams>();
  const auto offsets = k.input(0).offsets();
  const int64_t width = k.input(0).width();
  const T* in = k.input(0).data<T>();
  T* out = k.output(0).data<T>();
  for_each_sequence(machine, offsets, offsets.back() * width, [&](int64_t s) {
    const int64_t at = offsets[s] * width;
    kernels::cumulate_rows(in + at, offsets[s + 1] - offsets[s], width, p.exclusive, p.reverse, out + at);
  });
}

template <class T>
void weighted_sum_kernel(const KernelContext& k, const Machine<T>& machine) {
  auto sum = kernels::weighted_sum<T>;
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device == Device::cpu) sum = kernels::vector_weighted_sum;
  }
  const auto offsets = k.input(0).offsets();
  const int64_t width = k.input(0).width();
  const T* x = k.input(0).data<T>();
  const T* weights = k.input(1).data<T>();
  T* out = k.output(0).data<T>();
  for_each_sequence(machine, offsets, offsets.back() * width / 2, [&](int64_t s) {
    sum({x + offsets[s] * width, offsets[s + 1] - offsets[s], width, width}, weights + offsets[s], out + s * width);
  });
}

}  // namespace lodc
