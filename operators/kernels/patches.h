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
