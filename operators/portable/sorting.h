#pragma once

#include <algorithm>

#include "lodc/operators/kernels/order.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// X as `outer` matrices of `count` rows and `inner` columns, where rows run along the op's axis.
struct AlongAxis {
  int64_t outer, count, inner;

  AlongAxis(const Operand& x, int axis)
      : outer(x.numel(0, axis)), count(x.dim(axis)), inner(x.numel(axis + 1, x.rank())) {}

  /// Calls `body(matrix, first column, columns)` for blocks of at most `block` columns.
  template <class T, class Body>
  void for_each_block(const Machine<T>& machine, int64_t block, const Body& body) const {
    const int64_t blocks = (inner + block - 1) / block;
    machine.parallel_for(outer * blocks, outer * count * inner, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % blocks * block;
        body(task / blocks, column, std::min(block, inner - column));
      }
    });
  }
};

template <class T>
void sort_order_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const int64_t size = x.dim(-1);
  const int64_t count = out.dim(-1);
  auto order = k.params<bool>() ? kernels::sort_order<true, T> : kernels::sort_order<false, T>;
  if constexpr (kernels::has_vector_code<float>) {
    if (machine.device == Device::cpu)
      order = k.params<bool>() ? kernels::packed_sort_order<true, T> : kernels::packed_sort_order<false, T>;
  }
  const bool ranks = sizeof(T) == 4 && size <= kernels::few_keys;
  const int64_t work = ranks ? x.numel() * 16 : x.numel() * 8 + out.numel() * 200;
  machine.parallel_for(out.numel() / count, work, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      order(x.data<T>() + row * size, size, count, out.data<int64_t>() + row * count);
  });
}

template <class T>
void arg_max_kernel(const KernelContext& k, const Machine<T>& machine) {
  const AlongAxis along(k.input(0), k.params<int>());
  const T* x = k.input(0).data<T>();
  int64_t* out = k.output(0).data<int64_t>();
  along.for_each_block(machine, 256, [&](int64_t matrix, int64_t column, int64_t columns) {
    const T* first = x + matrix * along.count * along.inner + column;
    if (along.inner == 1) {
      out[matrix] = kernels::first_maximum(machine.rows, first, along.count);
    } else {
      machine.rows.argmax_rows({first, along.count, columns, along.inner}, 0, out + matrix * along.inner + column);
    }
  });
}

struct CumsumParams {
  int axis;
  bool exclusive;
  bool reverse;
};

template <class T>
void cumsum_kernel(const KernelContext& k, const Machine<T>& machine) {
  if (k.output(0).numel() == 0) return;
  const CumsumParams p = k.params<CumsumParams>();
  const AlongAxis along(k.input(0), p.axis);
  const T* x = k.input(0).data<T>();
  T* out = k.output(0).data<T>();
  along.for_each_block(machine, kernels::running_columns, [&](int64_t matrix, int64_t column, int64_t columns) {
    const int64_t first = (matrix * along.count + (p.reverse ? along.count - 1 : 0)) * along.inner + column;
    kernels::running_totals<T>({x + first, along.count, columns, p.reverse ? -along.inner : along.inner}, p.exclusive,
                               out + first);
  });
}

}  // namespace lodc
