#pragma once

#include <span>

#include "lodc/framework/base/arithmetic.h"
#include "lodc/operators/portable/product.h"

namespace lodc {

/// Calls `body(s, part)` for each of the `parts` of each sequence, giving threads equal shares of the pairs.
template <class T, class Body>
void for_each_pairing(const Machine<T>& machine, std::span<const int64_t> a, std::span<const int64_t> b, int64_t parts,
                      int64_t width, const Body& body) {
  const auto work_of = [&](size_t s) { return 2000 + (a[s + 1] - a[s]) * (b[s + 1] - b[s]) * (width / 4 + 8); };
  int64_t total = 0;
  for (size_t s = 0; s + 1 < a.size(); ++s) total += work_of(s) * parts;
  machine.parallel_for(total, total, [&](int64_t begin, int64_t end) {
    int64_t done = 0;
    for (size_t s = 0; s + 1 < a.size() && done < end; ++s) {
      for (int64_t part = 0; part < parts; ++part, done += work_of(s)) {
        if (done >= begin && done < end) body(static_cast<int64_t>(s), part);
      }
    }
  });
}

/// For each sequence, where its pairs start; then their number. The scratch memory holds them.
inline std::span<const int64_t> pair_offsets(const KernelContext& k, std::span<const int64_t> a,
                                             std::span<const int64_t> b) {
  const std::span starts(k.scratch<int64_t>(), a.size());
  starts[0] = 0;
  for (size_t s = 1; s < a.size(); ++s)
    starts[s] = checked_add(starts[s - 1], checked_multiply(a[s] - a[s - 1], b[s] - b[s - 1]));
  return starts;
}

inline void measure_sequence_dot(const KernelContext& k) {
  const auto x = k.input(0).offsets();
  const auto y = k.input(1).offsets();
  const auto made = k.new_offsets();
  for (size_t s = 0; s + 1 < x.size(); ++s) {
    for (int64_t row = x[s]; row < x[s + 1]; ++row) made[row + 1] = made[row] + y[s + 1] - y[s];
  }
}

template <class T>
void sequence_dot_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto x = k.input(0).offsets();
  const auto y = k.input(1).offsets();
  const auto starts = pair_offsets(k, x, y);
  const int64_t width = k.input(0).dim(1);
  for_each_pairing(machine, x, y, 1, width, [&](int64_t s, int64_t) {
    const int64_t n = y[s + 1] - y[s];
    products_of(machine).multiply({{k.input(0).data<T>() + x[s] * width, width},
                                   {k.input(1).data<T>() + y[s] * width, width, kernels::Layout::transposed},
                                   k.output(0).data<T>() + starts[s],
                                   n,
                                   x[s + 1] - x[s],
                                   n,
                                   width},
                                  nullptr);
  });
}

template <class T>
void sequence_matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand p = k.input(0);
  const Operand y = k.input(1);
  const ResultOperand out = k.output(0);
  const bool transpose = k.params<bool>();
  const auto rows = out.offsets();
  const auto inner = y.offsets();
  const auto starts = pair_offsets(k, rows, inner);
  require(starts.back() == p.numel(), "P has {} elements, but the sequences have {} pairs of rows", p.numel(),
          starts.back());
  const int64_t width = y.dim(1);
  for_each_pairing(machine, rows, inner, 1, width, [&](int64_t s, int64_t) {
    const int64_t m = rows[s + 1] - rows[s];
    const int64_t n = inner[s + 1] - inner[s];
    products_of(machine).multiply({{p.data<T>() + starts[s], transpose ? m : n, layout_for(transpose)},
                                   {y.data<T>() + inner[s] * width, width},
                                   out.data<T>() + rows[s] * width,
                                   width,
                                   m,
                                   width,
                                   n},
                                  nullptr);
  });
}

}  // namespace lodc
