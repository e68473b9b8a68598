#pragma once

#include <algorithm>
#include <cstdint>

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

/// Copies a box of at least one axis.
template <class T>
void copy_box(const T* from, const BoxAxis* axes, int rank, T* to) {
  const BoxAxis axis = *axes;
  if (rank > 1) {
    for (int64_t k = 0; k < axis.count; ++k)
      copy_box(from + k * axis.from_stride, axes + 1, rank - 1, to + k * axis.to_stride);
  } else if (axis.from_stride == 1 && axis.to_stride == 1) {
    std::copy_n(from, axis.count, to);
  } else {
    for (int64_t k = 0; k < axis.count; ++k) to[k * axis.to_stride] = from[k * axis.from_stride];
  }
}

}  // namespace lodc::kernels
