#pragma once

// What `matmul` and `fused_matmul` share.

#include "lodc/operators/kernels/gemm.h"
#include "lodc/operators/kernels/map.h"
#include "lodc/operators/op_support.h"

namespace lodc {

struct ProductParams {
  bool transpose_x;
  bool transpose_y;
  double alpha;
};

/// Adds the inputs X and Y, and the attributes of ProductParams.
OpSchema& add_product_operands(OpSchema& schema);
ProductParams product_params(const OpAttributes& op);
/// For X and Y of one rank, at least 2.
Type product_type(InferShapeContext& context);
Dim product_operations(const OpView& op);

/// The product of the first matrices of X and Y.
template <class T>
kernels::Product<T> product_of(const KernelContext& k, const ProductParams& p, T* out) {
  const Operand x = k.input(0);
  const Operand y = k.input(1);
  const int64_t n = y.dim(p.transpose_y ? -2 : -1);
  return {x.data<T>(),
          y.data<T>(),
          out,
          x.dim(p.transpose_x ? -1 : -2),
          n,
          x.dim(p.transpose_x ? -2 : -1),
          x.dim(-1),
          y.dim(-1),
          n,
          p.transpose_x,
          p.transpose_y,
          static_cast<T>(p.alpha)};
}

template <class T>
void multiply_on(Device device, const kernels::Product<T>& product) {
  if constexpr (std::is_same_v<T, float>) {
    if (device == Device::cpu) return kernels::gemm(product);
  }
  kernels::multiply(product);
}

template <Device Target, class T>
void multiply_as(const kernels::Product<T>& product) {
  multiply_on(Target, product);
}

/// In the units of `parallel_for`. A product with few rows is bound by reading b, not by arithmetic.
template <class T>
int64_t product_work(const kernels::Product<T>& p) {
  return (p.m + 3) * p.n * p.k / (std::is_same_v<T, float> ? 10 : 1);
}

/// Computes the product in blocks, and calls `finish` on each while it is in the cache of the thread that made it.
/// `finish_work` is what that costs for each element.
template <class T, class Finish>
void run_product(const Machine<T>& machine, const kernels::Product<T>& p, int64_t finish_work, const Finish& finish) {
  if (p.m == 0 || p.n == 0) return;
  const int parts = useful_threads(machine.threads, product_work(p) + p.m * p.n * finish_work);
  // Each thread reads all of the operand that is not split, so split the rows unless they are few beside the columns.
  const bool by_row = 4 * p.m >= p.n;
  const int64_t unit = by_row ? 1 : kernels::max_lanes;
  const int64_t extent = by_row ? p.m : p.n;
  parallel_ranges(machine.threads, parts, (extent + unit - 1) / unit, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * unit;
    const int64_t count = std::min(end * unit, extent) - first;
    const kernels::Window share =
        by_row ? kernels::Window{0, first, count, 0, p.n} : kernels::Window{0, 0, p.m, first, count};
    constexpr int64_t cached_elements = 64 << 10;
    const int64_t blocks =
        finish_work == 0 ? 1
                         : std::max<int64_t>(1, share.rows / std::max<int64_t>(192, cached_elements / share.columns));
    for (int64_t b = 0; b < blocks; ++b) {
      kernels::Window block = share;
      block.row += share.rows * b / blocks;
      block.rows = share.rows * (b + 1) / blocks - share.rows * b / blocks;
      multiply_on(machine.device, p.block(block.row, block.rows, block.column, block.columns));
      finish(block);
    }
  });
}

}  // namespace lodc
