#pragma once

#include <algorithm>

#include "lodc/operators/kernels/layer_norm.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// The gradients of Scale and Bias are summed in blocks of this many rows, whatever the number of threads.
inline constexpr int64_t norm_block_rows = 32;

template <class T>
const kernels::NormKernels<T>& norm_kernels(const Machine<T>& machine) {
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device == Device::cpu) return kernels::vector_norm();
  }
  return kernels::reference_norm<T>;
}

template <class T>
const T* optional_data(const KernelContext& k, int slot) {
  return k.input_count(slot) > 0 ? k.input(slot).data<T>() : nullptr;
}

template <class T>
kernels::NormRows<T> norm_rows(const KernelContext& k, int64_t begin, int64_t end, const T* bias = nullptr) {
  const int64_t width = k.size(1);
  return {k.input(0).data<T>() + begin * width, optional_data<T>(k, 1), bias, end - begin, width, k.params<double>()};
}

template <class T>
void layer_norm_kernel(const KernelContext& k, const Machine<T>& machine) {
  if (k.output(0).numel() == 0) return;
  machine.parallel_for(k.size(0), k.output(0).numel() * 2, [&](int64_t begin, int64_t end) {
    norm_kernels(machine).forward(norm_rows(k, begin, end, optional_data<T>(k, 2)),
                                  k.output(0).data<T>() + begin * k.size(1));
  });
}

template <class T>
void layer_norm_grad_kernel(const KernelContext& k, const Machine<T>& machine) {
  const int64_t rows = k.size(0);
  const int64_t width = k.size(1);
  if (width == 0) return;
  const int64_t blocks = (rows + norm_block_rows - 1) / norm_block_rows;
  T* scale_sums = k.scratch<T>();
  T* bias_sums = scale_sums + blocks * width;
  machine.parallel_for(blocks, rows * width * 4, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t row = block * norm_block_rows;
      norm_kernels(machine).backward(
          norm_rows<T>(k, row, std::min(rows, row + norm_block_rows)), k.input(2).data<T>() + row * width,
          {k.output(0).data<T>() + row * width, scale_sums + block * width, bias_sums + block * width});
    }
  });
  machine.rows.fold_rows(kernels::Fold::sum, {scale_sums, blocks, width, width}, 1, k.output(1).data<T>());
  machine.rows.fold_rows(kernels::Fold::sum, {bias_sums, blocks, width, width}, 1, k.output(2).data<T>());
}

}  // namespace lodc
