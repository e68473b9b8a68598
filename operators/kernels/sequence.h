#pragma once

// Loops within one sequence.

#include <algorithm>

#include "lodc/operators/kernels/order.h"

namespace lodc::kernels {

/// Running totals down `count` rows, or up them. `exclusive` leaves each row out of its own. `out` may be `x`.
template <class T>
void cumulate_rows(const T* x, int64_t count, int64_t width, bool exclusive, bool reverse, T* out) {
  for (int64_t column = 0; count > 0 && column < width; column += running_columns) {
    const int64_t first = (reverse ? count - 1 : 0) * width + column;
    running_totals<T>({x + first, count, std::min(running_columns, width - column), reverse ? -width : width},
                      exclusive, out + first);
  }
}

/// The sum of the rows, each times its weight. There is no index.
template <class T>
void weighted_sum(const Rows<T>& rows, const T* weights, T* out) {
  for (int64_t c = 0; c < rows.width; ++c) {
    double total = 0;
    for (int64_t k = 0; k < rows.count; ++k) total += rows.data[k * rows.stride + c] * weights[k];
    out[c] = static_cast<T>(total);
  }
}

/// The same in vector code.
void vector_weighted_sum(const Rows<float>& rows, const float* weights, float* out);

/// For each column, the best `kept` of the rows from `begin` up to `end`, best first. `heap` has room for `kept`.
template <class T>
void top_rows(const T* x, int64_t begin, int64_t end, int64_t width, int64_t kept, bool largest, int64_t* heap,
              int64_t* out) {
  const auto below = [](T a, T b) { return !is_nan(a) && !(b <= a); };
  for (int64_t c = 0; kept > 0 && c < width; ++c) {
    const auto better = [&](int64_t first, int64_t second) {
      const T a = x[first * width + c];
      const T b = x[second * width + c];
      return below(a, b) || below(b, a) ? below(b, a) == largest : first < second;
    };
    for (int64_t k = 0; k < kept; ++k) heap[k] = begin + k;
    std::make_heap(heap, heap + kept, better);
    for (int64_t row = begin + kept; row < end; ++row) {
      if (!better(row, heap[0])) continue;
      std::pop_heap(heap, heap + kept, better);
      heap[kept - 1] = row;
      std::push_heap(heap, heap + kept, better);
    }
    std::sort_heap(heap, heap + kept, better);
    for (int64_t k = 0; k < kept; ++k) out[k * width + c] = heap[k];
  }
}

}  // namespace lodc::kernels
