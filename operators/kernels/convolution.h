#pragma once

// Convolution that reads a padded copy of the image, and not a copy for each tap.

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// What a window sees at `rows` by `columns` places: tap k sees pixels[taps[k] + r * pitch + c] at the place (r, c).
template <class T>
struct Patches {
  /// Up to `max_lanes` more may be read after the last that counts.
  const T* pixels;
  int64_t pitch;
  const int64_t* taps;
  int64_t depth;
  int64_t rows, columns;

  const T* seen(int64_t tap, int64_t row) const { return pixels + taps[tap] + row * pitch; }
};

/// `count` filters, each with a weight for every tap and a map that has a number for every place. The strides lead from
/// one filter or map to the next.
struct FilterBank {
  int64_t count, filter_stride, map_stride;
};

template <class T>
struct ConvolutionKernels {
  /// Sets each place of each map to the sum over the taps of weight times pixel.
  void (*convolve)(const Patches<T>& patches, const FilterBank& bank, const T* filters, T* maps);
  /// Adds to each weight the sum over the places of map times pixel.
  void (*correlate)(const Patches<T>& patches, const FilterBank& bank, const T* maps, T* filters);
};

namespace reference {

template <class T>
void convolve(const Patches<T>& p, const FilterBank& bank, const T* filters, T* maps) {
  for (int64_t f = 0; f < bank.count; ++f) {
    for (int64_t r = 0; r < p.rows; ++r) {
      T* row = maps + f * bank.map_stride + r * p.columns;
      std::fill_n(row, p.columns, T{0});
      for (int64_t k = 0; k < p.depth; ++k)
        add_scaled(p.seen(k, r), filters[f * bank.filter_stride + k], p.columns, row);
    }
  }
}

template <class T>
void correlate(const Patches<T>& p, const FilterBank& bank, const T* maps, T* filters) {
  for (int64_t f = 0; f < bank.count; ++f) {
    for (int64_t k = 0; k < p.depth; ++k) {
      double total = 0;
      for (int64_t r = 0; r < p.rows; ++r) {
        for (int64_t c = 0; c < p.columns; ++c)
          total += maps[f * bank.map_stride + r * p.columns + c] * p.seen(k, r)[c];
      }
      filters[f * bank.filter_stride + k] += static_cast<T>(total);
    }
  }
}

}  // namespace reference

const ConvolutionKernels<float>& vector_convolution();

/// The vector forms if they are wanted and `T` has them, and otherwise the plain ones.
template <class T>
const ConvolutionKernels<T>& convolution_kernels([[maybe_unused]] bool vectors) {
  static constexpr ConvolutionKernels<T> plain{reference::convolve<T>, reference::correlate<T>};
  if constexpr (std::is_same_v<T, float>) return vectors ? vector_convolution() : plain;
  return plain;
}

}  // namespace lodc::kernels
