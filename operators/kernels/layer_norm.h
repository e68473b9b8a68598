#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace lodc::kernels {

/// Rows to normalise. `scale` and `bias` have a number for each column, or are null.
template <class T>
struct NormRows {
  const T* x;
  const T* scale;
  const T* bias;
  int64_t count, width;
  double epsilon;
};

template <class T>
struct NormGradients {
  /// It may be the incoming gradient.
  T* x;
  /// These two are summed over the rows.
  T* scale;
  T* bias;
};

template <class T>
struct NormKernels {
  /// `y` may be `rows.x`.
  void (*forward)(const NormRows<T>& rows, T* y);
  void (*backward)(const NormRows<T>& rows, const T* dy, const NormGradients<T>& out);
};

namespace reference {

struct Standardizer {
  double mean = 0;
  double inverse_deviation = 0;

  template <class T>
  Standardizer(const T* x, int64_t width, double epsilon) {
    for (int64_t c = 0; c < width; ++c) mean += x[c];
    mean /= static_cast<double>(width);
    double squares = 0;
    for (int64_t c = 0; c < width; ++c) squares += (x[c] - mean) * (x[c] - mean);
    inverse_deviation = 1 / std::sqrt(squares / static_cast<double>(width) + epsilon);
  }

  double operator()(double x) const { return (x - mean) * inverse_deviation; }
};

template <class T>
void layer_norm(const NormRows<T>& rows, T* y) {
  const T* x = rows.x;
  for (int64_t r = 0; r < rows.count; ++r, x += rows.width, y += rows.width) {
    const Standardizer standard(x, rows.width, rows.epsilon);
    for (int64_t c = 0; c < rows.width; ++c) {
      y[c] = static_cast<T>(standard(x[c]) * (rows.scale ? rows.scale[c] : 1) + (rows.bias ? rows.bias[c] : 0));
    }
  }
}

template <class T>
void layer_norm_grad(const NormRows<T>& rows, const T* dy, const NormGradients<T>& out) {
  std::fill_n(out.scale, rows.width, T{0});
  std::fill_n(out.bias, rows.width, T{0});
  const T* x = rows.x;
  T* dx = out.x;
  for (int64_t r = 0; r < rows.count; ++r, x += rows.width, dy += rows.width, dx += rows.width) {
    const Standardizer standard(x, rows.width, rows.epsilon);
    const auto scaled = [&](int64_t c) -> double { return dy[c] * (rows.scale ? rows.scale[c] : 1); };
    double total = 0;
    double along = 0;
    for (int64_t c = 0; c < rows.width; ++c) {
      total += scaled(c);
      along += scaled(c) * standard(x[c]);
      out.scale[c] += static_cast<T>(dy[c] * standard(x[c]));
      out.bias[c] += dy[c];
    }
    for (int64_t c = 0; c < rows.width; ++c) {
      const double shared = (total + along * standard(x[c])) / static_cast<double>(rows.width);
      dx[c] = static_cast<T>((scaled(c) - shared) * standard.inverse_deviation);
    }
  }
}

}  // namespace reference

template <class T>
inline constexpr NormKernels<T> reference_norm{reference::layer_norm<T>, reference::layer_norm_grad<T>};

/// The same in the widest vector instructions that this processor has.
const NormKernels<float>& vector_norm();

}  // namespace lodc::kernels
