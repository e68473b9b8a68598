#pragma once

#include <algorithm>
#include <numeric>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// A strict order in which NaN is the largest value.
template <bool Descending, class T>
bool ranks_before(T a, T b) {
  return Descending ? !(a <= b) && !is_nan(b) : !(b <= a) && !is_nan(a);
}

/// The positions of the `count` first of `size` values in sorted order, for a count from 1 to `size`. Equal values
/// keep their order.
template <bool Descending, class T>
void sort_order(const T* x, int64_t size, int64_t count, int64_t* out) {
  const auto before = [x](int64_t a, int64_t b) {
    return a < b ? !ranks_before<Descending>(x[b], x[a]) : ranks_before<Descending>(x[a], x[b]);
  };
  std::iota(out, out + count, 0);
  if (count < size) {
    std::make_heap(out, out + count, before);
    T last = x[*out];
    for (int64_t place = count; place < size; ++place) {
      if (!ranks_before<Descending>(x[place], last)) continue;
      std::pop_heap(out, out + count, before);
      out[count - 1] = place;
      std::push_heap(out, out + count, before);
      last = x[*out];
    }
  }
  std::sort(out, out + count, before);
}

/// The position of the first NaN, or else of the first maximum, of at least one value.
template <class T>
int64_t first_maximum(const RowKernels<T>& kernels, const T* x, int64_t count) {
  const T top = kernels.fold(Fold::max, x, count);
  return std::find_if(x, x + count - 1, [top](T value) { return value == top || is_nan(value); }) - x;
}

inline constexpr int64_t running_columns = 64;

/// Running totals down at most `running_columns` columns. A negative stride runs backwards. `out` may be `rows.data`.
template <class T>
void running_totals(const Rows<T>& rows, bool exclusive, T* out) {
  using Total = reference::Total<T>;
  Total totals[running_columns];
  std::fill_n(totals, rows.width, Total{0});
  for (int64_t k = 0; k < rows.count; ++k) {
    for (int64_t c = 0; c < rows.width; ++c) {
      const Total before = totals[c];
      totals[c] = reference::fold_pair<Total>(Fold::sum, before, rows.data[k * rows.stride + c]);
      out[k * rows.stride + c] = static_cast<T>(exclusive ? before : totals[c]);
    }
  }
}

}  // namespace lodc::kernels
