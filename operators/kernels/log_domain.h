#pragma once

// Arithmetic on logarithms of weights.

#include "lodc/operators/kernels/scalar.h"

namespace lodc::kernels {

template <class T>
inline constexpr T impossible = -std::numeric_limits<T>::infinity();

/// a - b for log-probabilities, where what is impossible stays so.
inline double log_ratio(double a, double b) { return a == impossible<double> ? a : a - b; }

/// `log_sum_exp` of two terms, with one exponential.
inline double log_add(double a, double b) {
  const double top = larger(a, b);
  return std::isfinite(top) ? top + std::log(1 + std::exp(-std::abs(a - b))) : top;
}

template <class Term>
double log_sum_exp(int64_t count, const Term& term) {
  double top = impossible<double>;
  for (int64_t k = 0; k < count; ++k) top = larger(top, term(k));
  if (!std::isfinite(top)) return top;
  double total = 0;
  for (int64_t k = 0; k < count; ++k) total += std::exp(term(k) - top);
  return top + std::log(total);
}

}  // namespace lodc::kernels
