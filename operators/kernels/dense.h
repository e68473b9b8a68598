#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// Copies `rows` runs of `bytes` each.
inline void copy_runs(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
                      int64_t bytes) {
  const auto copy = [&](int64_t count) {
    for (int64_t r = 0; r < rows; ++r) std::memcpy(to + r * to_stride, from + r * from_stride, count);
  };
  // With a constant count, one element is copied without a call.
  if (bytes == 4) return copy(4);
  if (bytes == 8) return copy(8);
  if (bytes > 0) copy(bytes);
}

/// Copies rows `begin` to `end` of `rows` to the same rows of `out`; `fill` stands in where there is no row.
template <class T>
void gather_rows(const Rows<T>& rows, int64_t begin, int64_t end, T fill, T* out) {
  for (int64_t k = begin; k < end; ++k) {
    const T* row = rows.row(k);
    if (rows.width == 1) {
      out[k] = row != nullptr ? *row : fill;
    } else if (row != nullptr) {
      std::copy_n(row, rows.width, out + k * rows.width);
    } else {
      std::fill_n(out + k * rows.width, rows.width, fill);
    }
  }
}

/// Adds `scale` times row k to row `targets[k]` of `out`, in order, for each target that `accepts` takes.
/// `fetches` is for rows of `out` that are unlikely to be in the cache.
template <class T, class Accepts>
void scatter_rows(const RowKernels<T>& kernels, const Rows<T>& rows, const int64_t* targets, const Accepts& accepts,
                  T scale, T* out, bool fetches) {
  // Listing the accepted rows first saves a mispredicted branch for each, and shows which to prefetch.
  constexpr int64_t batch = 256;
  constexpr int64_t ahead = 8;
  for (int64_t first = 0; first < rows.count; first += batch) {
    int64_t accepted[batch];
    int64_t count = 0;
    for (int64_t k = first; k < std::min(rows.count, first + batch); ++k) {
      accepted[count] = k;
      count += accepts(targets[k]) ? 1 : 0;
    }
    for (int64_t next = fetches ? -ahead : 0; next < count; ++next) {
      if (fetches && next + ahead < count)
        prefetch<true>(out, targets[accepted[next + ahead]] * rows.width, std::min<int64_t>(rows.width, 256));
      const T* row = next < 0 ? nullptr : rows.row(accepted[next]);
      if (row == nullptr) continue;
      T* to = out + targets[accepted[next]] * rows.width;
      rows.width == 1 ? reference::add_scaled(row, scale, 1, to) : kernels.add_scaled(row, scale, rows.width, to);
    }
  }
}

/// out[r, c] = x[index[r, c], c], for `rows` rows of index.
template <class T>
void take_elements(const T* x, int64_t height, int64_t width, const int64_t* index, int64_t rows, T* out) {
  for (int64_t k = 0; k < rows * width; k += width) {
    for (int64_t c = 0; c < width; ++c)
      out[k + c] = in_range(index[k + c], height) ? x[index[k + c] * width + c] : T{0};
  }
}

/// Does out[index[r, c], c] += x[r, c] for the columns from `begin` up to `end`.
template <class T>
void scatter_elements(const T* x, int64_t rows, int64_t width, const int64_t* index, int64_t height, int64_t begin,
                      int64_t end, T* out) {
  for (int64_t k = 0; k < rows * width; k += width) {
    for (int64_t c = begin; c < end; ++c) {
      const int64_t row = index[k + c];
      if (in_range(row, height)) reference::add_scaled(x + k + c, T{1}, 1, out + row * width + c);
    }
  }
}

}  // namespace lodc::kernels
