#pragma once

#include "lodc/operators/kernels/quantized.h"
#include "lodc/operators/portable/convolution.h"
#include "lodc/operators/portable/pool.h"
#include "lodc/operators/portable/product.h"

namespace lodc {

template <class T>
const kernels::QuantizedKernels& quantized_kernels([[maybe_unused]] const Machine<T>& machine) {
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device == Device::cpu) return kernels::vector_quantized();
  }
  return kernels::reference_quantized;
}

inline void dequantize_kernel(const KernelContext& k, const Machine<float>& machine) {
  const Operand x = k.input(0);
  const float* scales = k.input(1).data<float>();
  float* out = k.output(0).data<float>();
  const int64_t width = x.width();
  const auto dequantize = quantized_kernels(machine).dequantize_row;
  machine.parallel_for(x.dim(0), x.numel(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      dequantize(x.data<int8_t>() + row * width, scales[row], width, out + row * width);
  });
}

inline void take_quantized_rows_kernel(const KernelContext& k, const Machine<float>& machine) {
  const int8_t* table = k.input(0).data<int8_t>();
  const float* scales = k.input(1).data<float>();
  const int64_t* index = k.input(2).data<int64_t>();
  float* out = k.output(0).data<float>();
  const int64_t height = k.input(0).dim(0);
  const int64_t width = k.input(0).width();
  const auto dequantize = quantized_kernels(machine).dequantize_row;
  machine.parallel_for(k.input(2).numel(), k.output(0).numel(), [&](int64_t begin, int64_t end) {
    for (int64_t place = begin; place < end; ++place) {
      const int64_t row = index[place];
      if (kernels::in_range(row, height)) {
        dequantize(table + row * width, scales[row], width, out + place * width);
      } else {
        std::fill_n(out + place * width, width, 0.0F);
      }
    }
  });
}

inline void pool_quantized_rows_kernel(const KernelContext& k, const Machine<float>& machine) {
  const float* scales = k.input(1).data<float>();
  const auto sum_rows = quantized_kernels(machine).sum_rows;
  pool_segments<int8_t>(k, machine, k.input(2).data<int64_t>(),
                        [&](const auto& rows, float factor, float* out) { sum_rows(rows, scales, factor, out); });
}

/// The product of the first four inputs of a `quantized_matmul`, or of an op that begins as it does.
struct QuantizedProduct {
  /// All but the weights.
  kernels::Product<float> product;
  kernels::QuantizedMatrix weights;
  const kernels::QuantizedKernels& loops;

  /// To add to `product_work`, which is that of floats. Each row is rounded too.
  int64_t more_work() const { return product_work(product) * (loops.cost - 100) / 100 + product.m * (product.k + 32); }

  void multiply(const kernels::Window& share, const kernels::Finish<float>* finish) const {
    loops.multiply(product.block(share.row, share.rows, share.column, share.columns), weights.from(share.column),
                   finish);
  }
};

inline QuantizedProduct quantized_product_of(const KernelContext& k, const Machine<float>& machine, float* out) {
  const Operand x = k.input(0);
  const Operand y = k.input(1);
  const int64_t channels = k.input(2).dim(0);
  const float* balance = k.input_count(3) > 0 ? k.input(3).data<float>() : nullptr;
  return {{{x.data<float>(), x.dim(1)}, {}, out, channels, x.dim(0), channels, x.dim(1)},
          {y.data<int8_t>(), k.input(2).data<float>(), balance, x.dim(1), y.rank() == 3},
          quantized_kernels(machine)};
}

inline void quantized_matmul_kernel(const KernelContext& k, const Machine<float>& machine) {
  const QuantizedProduct p = quantized_product_of(k, machine, k.output(0).data<float>());
  for_each_share(machine, p.product, p.more_work(), [&](const kernels::Window& share) { p.multiply(share, nullptr); });
}

inline void quantized_convolve_kernel(const KernelContext& k, const Machine<float>& machine) {
  constexpr int balance_slot = 6;
  const float* balance = k.input_count(balance_slot) > 0 ? k.input(balance_slot).data<float>() : nullptr;
  const auto convolve = quantized_kernels(machine).convolve;
  convolve_bands<int8_t>(k, machine,
                         [&](const auto& patches, const auto& bank, const int8_t* filters, const auto& finishing,
                             float* maps) { convolve(patches, bank, filters, balance, finishing, maps); });
}

inline void pack_quantized_kernel(const KernelContext& k, const Machine<float>& machine) {
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  machine.parallel_for(out.dim(0), out.numel() * 8, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kernels::panel_width;
    kernels::pack_quantized(x.data<int8_t>() + first * x.dim(1), std::min(end * kernels::panel_width, x.dim(0)) - first,
                            x.dim(1), out.data<int8_t>() + begin * out.width());
  });
}

}  // namespace lodc
