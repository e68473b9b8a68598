#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "lodc/operators/kernels/vector_code.h"

namespace lodc::kernels {

/// Along one axis, element n of a narrow tensor stands for element `start + n * step` of a wide one. This is the run
/// of n for which both exist.
struct Overlap {
  int64_t narrow_first = 0;
  int64_t wide_first = 0;
  int64_t count = 0;
};

/// The bound on starts and steps that keeps `overlap` from overflowing. No tensor is as long.
inline constexpr int64_t farthest = int64_t{1} << 60;

inline Overlap overlap(int64_t start, int64_t step, int64_t narrow, int64_t wide) {
  start = std::clamp(start, -farthest, farthest);
  // Seen from the end of the wide axis, a backward walk is a forward one.
  const int64_t from = step > 0 ? start : wide - 1 - start;
  const int64_t pace = step > 0 ? step : -step;
  const auto steps_to_reach = [&](int64_t place) { return place > from ? (place - from + pace - 1) / pace : 0; };
  const int64_t first = steps_to_reach(0);
  const int64_t end = std::min(narrow, steps_to_reach(wide));
  return first < end ? Overlap{first, start + first * step, end - first} : Overlap{};
}

struct BoxAxis {
  int64_t count, from_stride, to_stride;
};

namespace reference {

template <class T>
void fill(T value, int64_t count, T* to) {
  std::fill_n(to, count, value);
}

template <class T>
void copy_matrix(const T* from, BoxAxis rows, BoxAxis columns, T* to) {
  for (int64_t r = 0; r < rows.count; ++r) {
    const T* source = from + r * rows.from_stride;
    T* target = to + r * rows.to_stride;
    if (columns.from_stride == 1 && columns.to_stride == 1) {
      std::copy_n(source, columns.count, target);
    } else {
      for (int64_t c = 0; c < columns.count; ++c) target[c * columns.to_stride] = source[c * columns.from_stride];
    }
  }
}

}  // namespace reference

template <class T>
struct CopyKernels {
  void (*fill)(T value, int64_t count, T* to);
  /// A transposition is fastest with the source contiguous along `rows`, and the target along `columns`.
  void (*copy_matrix)(const T* from, BoxAxis rows, BoxAxis columns, T* to);

  /// Copies a box of at least one axis.
  void copy_box(const T* from, const BoxAxis* axes, int rank, T* to) const {
    if (rank <= 2) return copy_matrix(from, rank == 2 ? axes[0] : BoxAxis{1, 0, 0}, axes[rank - 1], to);
    for (int64_t k = 0; k < axes->count; ++k)
      copy_box(from + k * axes->from_stride, axes + 1, rank - 1, to + k * axes->to_stride);
  }
};

const CopyKernels<float>& vector_copy();

/// The vector forms if they are wanted and `T` has them, and otherwise the plain ones.
template <class T>
const CopyKernels<T>& copy_kernels([[maybe_unused]] bool vectors) {
  static constexpr CopyKernels<T> plain{reference::fill<T>, reference::copy_matrix<T>};
  if constexpr (has_vector_code<T>) return vectors ? vector_copy() : plain;
  return plain;
}

}  // namespace lodc::kernels
