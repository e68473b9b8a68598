#pragma once

// Loops within one sequence.

#include <algorithm>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// Running totals down `count` rows, or up them. `exclusive` leaves each row out of its own. `out` may be `x`.
template <class T>
void cumulate_rows(const T* x, int64_t count, int64_t width, bool exclusive, bool reverse, T* out) {
  using Total = reference::Total<T>;
  constexpr int64_t block = 64;
  for (int64_t first = 0; first < width; first += block) {
    const int64_t columns = std::min(block, width - first);
    Total totals[block];
    std::fill_n(totals, columns, Total{0});
    for (int64_t step = 0; step < count; ++step) {
      const int64_t at = (reverse ? count - 1 - step : step) * width + first;
      for (int64_t c = 0; c < columns; ++c) {
        const Total before = totals[c];
        totals[c] = reference::fold_pair<Total>(Fold::sum, before, x[at + c]);
        out[at + c] = static_cast<T>(exclusive ? before : totals[c]);
      }
    }
  }
}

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
