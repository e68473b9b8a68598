#pragma once

#include <algorithm>

#include "lodc/operators/kernels/map.h"
#include "lodc/operators/kernels/vector_product.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

struct ProductParams {
  bool transpose_x;
  bool transpose_y;
  double alpha;
  /// The columns of Y if it is packed, and otherwise -1.
  int64_t packed_columns = -1;
};

template <class T>
const kernels::ProductKernels<T>& products_of(const Machine<T>& machine) {
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device == Device::cpu) return kernels::vector_products();
  }
  return kernels::reference_products<T>;
}

inline kernels::Layout layout_for(bool transposed) {
  return transposed ? kernels::Layout::transposed : kernels::Layout::plain;
}

/// The product of the first matrices of X and Y.
template <class T>
kernels::Product<T> product_of(const KernelContext& k, const ProductParams& p, T* out) {
  const Operand x = k.input(0);
  const Operand y = k.input(1);
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t depth = p.transpose_x ? rows : columns;
  const bool packed = p.packed_columns >= 0;
  const int64_t n = packed ? p.packed_columns : y.dim(p.transpose_y ? -2 : -1);
  return {{x.data<T>(), columns, layout_for(p.transpose_x)},
          {y.data<T>(), packed ? depth * kernels::panel_width : y.dim(-1),
           packed ? kernels::Layout::packed : layout_for(p.transpose_y)},
          out,
          n,
          p.transpose_x ? columns : rows,
          n,
          depth,
          static_cast<T>(p.alpha),
          {},
          packed && (k.workspace<bool>() ^= true)};
}

/// In the units of `parallel_for`. A product with few rows is bound by reading b, not by arithmetic.
template <class T>
int64_t product_work(const kernels::Product<T>& p) {
  return (p.m + 2) * p.n * p.k / (std::is_same_v<T, float> ? 10 : 1);
}

/// Deals the result out to threads, and calls `body` on each window.
template <class T, class Body>
void for_each_share(const Machine<T>& machine, const kernels::Product<T>& p, int64_t more_work, const Body& body) {
  if (p.m == 0 || p.n == 0) return;
  const int parts = threads_for(machine.threads, product_work(p) + more_work);
  if (parts == 1) return body(kernels::Window{0, 0, p.m, 0, p.n});
  // Other kernels deal out rows too, so those stay in one thread's cache. But each thread then reads all of b.
  const bool by_row = p.m >= 24 * parts || 4 * p.m >= p.n;
  const int64_t unit = by_row ? 1 : kernels::panel_width;
  const int64_t extent = by_row ? p.m : p.n;
  // A small product waits mostly for lines in other cores' caches, so it asks for them all at once.
  constexpr int64_t few_elements = 16 << 10;
  const bool is_small = !by_row && p.m * p.k <= few_elements && p.a.layout == kernels::Layout::plain;
  parallel_ranges(parts, (extent + unit - 1) / unit, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * unit;
    const int64_t count = std::min(end * unit, extent) - first;
    if (is_small) kernels::prefetch<false>(p.a.data, 0, p.m * p.k);
    body(by_row ? kernels::Window{0, first, count, 0, p.n} : kernels::Window{0, 0, p.m, first, count});
  });
  if (is_small && p.m * p.n <= few_elements) kernels::prefetch<false>(p.c, 0, p.m * p.n);
}

template <class T>
void run_product(const Machine<T>& machine, const kernels::Product<T>& p) {
  for_each_share(machine, p, 0, [&](const kernels::Window& share) {
    products_of(machine).multiply(p.block(share.row, share.rows, share.column, share.columns), nullptr);
  });
}

template <class T>
void matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  const ResultOperand out = k.output(0);
  const kernels::Product<T> first = product_of(k, k.params<ProductParams>(), out.data<T>());
  const int64_t batch = out.numel(0, out.rank() - 2);
  if (batch == 1) return run_product(machine, first);
  machine.parallel_for(batch, batch * product_work(first), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      kernels::Product<T> p = first;
      p.a.data += index * p.m * p.k;
      p.b.data += index * p.k * p.n;
      p.c += index * p.m * p.n;
      products_of(machine).multiply(p, nullptr);
    }
  });
}

template <class T>
void pack_matrix_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const bool transposed = k.params<bool>();
  const kernels::Matrix<T> matrix{x.data<T>(), x.dim(1), layout_for(transposed)};
  const int64_t columns = x.dim(transposed ? 0 : 1);
  machine.parallel_for(out.dim(0), out.numel() / 2, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kernels::panel_width;
    products_of(machine).pack(matrix.from(0, first), out.dim(1), std::min(end * kernels::panel_width, columns) - first,
                              out.data<T>() + begin * out.width());
  });
}

template <class T>
void packed_matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  run_product(machine, product_of(k, k.params<ProductParams>(), k.output(0).data<T>()));
}

}  // namespace lodc
