#pragma once

#include <cmath>
#include <cstdint>

namespace lodc::kernels {

/// The position of the first NaN or infinity, or `count`.
template <class T>
int64_t find_non_finite(const T* x, int64_t count) {
  int64_t k = 0;
  while (k < count && std::isfinite(x[k])) ++k;
  return k;
}

/// The 2-norm, which is finite unless an element is not or the norm itself is too large for a double.
template <class T>
double scaled_norm(const T* x, int64_t count) {
  double largest = 0;
  for (int64_t k = 0; k < count; ++k) {
    const double size = std::abs(x[k]);
    if (size > largest || std::isnan(size)) largest = size;
  }
  if (largest == 0 || !std::isfinite(largest)) return largest;
  double total = 0;
  for (int64_t k = 0; k < count; ++k) total += (x[k] / largest) * (x[k] / largest);
  return largest * std::sqrt(total);
}

/// In vector code, with each square in f32, where it may overflow or vanish.
double sum_of_squares(const float* x, int64_t count);

}  // namespace lodc::kernels
