#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "lodc/operators/kernels/norms.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

template <class T>
void require_finite_elements(const KernelContext& k, int input, const T* x, int64_t count) {
  if (const int64_t bad = kernels::find_non_finite(x, count); bad < count) reject_gradient(k, input, x[bad]);
}

/// Calls `action(position, elements, machine)` for each of X, whichever float type it has.
template <class Action>
void for_each_gradient(const KernelContext& k, Device device, const Action& action) {
  for (int input = 0; input < k.input_count(0); ++input) {
    const Operand x = k.input(0, input);
    if (x.dtype() == f32) action(input, x.values<float>(), machine_for<float>(k, device));
    if (x.dtype() == f64) action(input, x.values<double>(), machine_for<double>(k, device));
  }
}

inline void require_finite_kernel(const KernelContext& k, Device device) {
  for_each_gradient(k, device, [&](int input, auto x, const auto& machine) {
    machine.parallel_for(std::ssize(x), std::ssize(x) / 2, [&](int64_t begin, int64_t end) {
      // A finite sum has finite terms. One that is not finite may only have overflowed.
      if (std::isfinite(machine.rows.fold(kernels::Fold::sum, x.data() + begin, end - begin))) return;
      require_finite_elements(k, input, x.data() + begin, end - begin);
    });
  });
  const Operand value = k.input(1);
  std::copy_n(value.data<std::byte>(), value.numel() * size_of(value.dtype()), k.output(0).data<std::byte>());
}

template <class T>
double norm_of(std::span<const T> x, const Machine<T>& machine) {
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device != Device::reference) {
      // The parts depend on the length alone, so the bits do not depend on the thread count.
      constexpr int64_t most_parts = 16;
      const int64_t parts = useful_threads(most_parts, std::ssize(x) / 2);
      std::array<double, most_parts> sums{};
      machine.parallel_for(parts, std::ssize(x) / 2, [&](int64_t begin, int64_t end) {
        const kernels::FlushSubnormals flush(true);
        for (int64_t part = begin; part < end; ++part) {
          const int64_t first = std::ssize(x) * part / parts;
          sums[part] = kernels::sum_of_squares(x.data() + first, std::ssize(x) * (part + 1) / parts - first);
        }
      });
      const double total = kernels::reference::fold(kernels::Fold::sum, sums.data(), parts);
      constexpr double least_exact = 1e-20;  // below this, squares that vanished may have mattered
      if (std::isfinite(total) && total > least_exact) return std::sqrt(total);
    }
  }
  return kernels::scaled_norm(x.data(), std::ssize(x));
}

inline void global_norm_kernel(const KernelContext& k, Device device) {
  double total = 0;
  for_each_gradient(k, device, [&](int input, auto x, const auto& machine) {
    const double norm = norm_of(x, machine);
    if (!std::isfinite(norm) && !k.attr<String>("names").empty()) {
      require_finite_elements(k, input, x.data(), std::ssize(x));
    }
    total = std::hypot(total, norm);
  });
  *k.output(0).data<double>() = total;
}

}  // namespace lodc
