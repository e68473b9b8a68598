#pragma once

// Softmax over many runs or columns at once. One run alone is a row kernel.

#include "lodc/operators/kernels/row_kernels.h"
#include "lodc/operators/kernels/vector_code.h"

namespace lodc::kernels {

/// Runs that lie end to end: those of `offsets`, or if that is null, rows of `width`.
struct Runs {
  const int64_t* offsets;
  int64_t width;

  int64_t start(int64_t run) const { return offsets != nullptr ? offsets[run] : run * width; }
  int64_t length(int64_t run) const { return start(run + 1) - start(run); }
};

/// In both, `out` is laid out as the input is, and may be the input.
template <class T>
struct SoftmaxKernels {
  void (*runs)(const T* x, Runs runs, int64_t begin, int64_t end, bool logarithm, T* out);
  /// Down each column. There is no index.
  void (*columns)(const Rows<T>& rows, bool logarithm, T* out);
};

namespace reference {

template <class T>
void softmax_runs(const T* x, Runs runs, int64_t begin, int64_t end, bool logarithm, T* out) {
  for (int64_t k = begin; k < end; ++k) softmax(x + runs.start(k), runs.length(k), logarithm, out + runs.start(k));
}

template <class T>
void softmax_columns(const Rows<T>& rows, bool logarithm, T* out) {
  for (int64_t c = 0; c < rows.width; ++c) {
    const auto at = [&](int64_t k) { return k * rows.stride + c; };
    T top = identity<T>(Fold::max);
    for (int64_t k = 0; k < rows.count; ++k) top = larger(top, rows.data[at(k)]);
    double total = 0;
    for (int64_t k = 0; k < rows.count; ++k) total += std::exp(rows.data[at(k)] - top);
    const double log_total = std::log(total);
    for (int64_t k = 0; k < rows.count; ++k) {
      const T shifted = rows.data[at(k)] - top;
      out[at(k)] = static_cast<T>(logarithm ? shifted - log_total : std::exp(shifted) / total);
    }
  }
}

}  // namespace reference

const SoftmaxKernels<float>& vector_softmax();

/// The vector forms if they are wanted and `T` has them, and otherwise the plain ones.
template <class T>
const SoftmaxKernels<T>& softmax_kernels([[maybe_unused]] bool vectors) {
  static constexpr SoftmaxKernels<T> plain{reference::softmax_runs<T>, reference::softmax_columns<T>};
  if constexpr (has_vector_code<T>) return vectors ? vector_softmax() : plain;
  return plain;
}

}  // namespace lodc::kernels
