#pragma once

#include "lodc/operators/kernels/strided.h"

namespace lodc::kernels {

/// How a window slides along one axis of an image.
struct Slide {
  int64_t window, stride, dilation;
  /// The padding before the image, the image's size, and the number of places that the window stops at.
  int64_t before, size, places;

  /// The places at which this tap of the window is inside the image.
  Overlap inside(int64_t tap) const { return overlap(tap * dilation - before, stride, places, size); }
};

/// What each tap of a window sees of each of `count` consecutive planes, as [places down, places across]. Taps lie
/// `tap_stride` apart, and those of one plane follow those of the last.
template <class T>
void im2col(const CopyKernels<T>& loops, const T* planes, int64_t count, const Slide& down, const Slide& across, T fill,
            int64_t tap_stride, T* taps) {
  for (int64_t ky = 0; ky < down.window; ++ky) {
    const Overlap rows = down.inside(ky);
    for (int64_t kx = 0; kx < across.window; ++kx) {
      const Overlap columns = across.inside(kx);
      for (int64_t plane = 0; plane < count; ++plane) {
        T* tap = taps + ((plane * down.window + ky) * across.window + kx) * tap_stride;
        if (rows.count < down.places || columns.count < across.places)
          loops.fill(fill, down.places * across.places, tap);
        loops.copy_matrix(planes + (plane * down.size + rows.wide_first) * across.size + columns.wide_first,
                          {rows.count, down.stride * across.size, across.places}, {columns.count, across.stride, 1},
                          tap + rows.narrow_first * across.places + columns.narrow_first);
      }
    }
  }
}

/// The transpose of `im2col`: each pixel is the sum of the taps that see it.
template <class T, class AddRun>
void col2im(const T* taps, int64_t tap_stride, const Slide& down, const Slide& across, const AddRun& add_scaled,
            T* plane) {
  std::fill_n(plane, down.size * across.size, T{0});
  for (int64_t ky = 0; ky < down.window; ++ky) {
    const Overlap rows = down.inside(ky);
    for (int64_t kx = 0; kx < across.window; ++kx) {
      const Overlap columns = across.inside(kx);
      const T* tap = taps + (ky * across.window + kx) * tap_stride;
      for (int64_t r = 0; r < rows.count; ++r) {
        const T* from = tap + (rows.narrow_first + r) * across.places + columns.narrow_first;
        T* to = plane + (rows.wide_first + r * down.stride) * across.size + columns.wide_first;
        if (across.stride == 1) {
          add_scaled(from, T{1}, columns.count, to);
        } else {
          for (int64_t c = 0; c < columns.count; ++c) to[c * across.stride] += from[c];
        }
      }
    }
  }
}

}  // namespace lodc::kernels
