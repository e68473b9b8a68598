#pragma once

// Convolution pads the pixels for a band of rows of its result at a time, which then stay in cache. There is a copy for
// each tap across, and for each step of the stride down, so that every tap reads one run of pixels for the whole band.

#include "lodc/operators/portable/patches.h"

namespace lodc {

/// For a call whose first input is the images, and whose sizes and scratch memory are those of `lower_bands`.
class PaddedBands {
 public:
  template <class Count>
  static Count whole_vectors(Count count) {
    return (count + (kernels::max_lanes - 1)) / kernels::max_lanes * kernels::max_lanes;
  }
  static int64_t phases(const SlidingWindow& window) { return std::min(window.strides[0], window.reach(0)); }
  /// How many more rows than places a copy has.
  static int64_t halo(const SlidingWindow& window) { return (window.reach(0) - 1) / window.strides[0]; }

  PaddedBands(const KernelContext& k, const SlidingWindow& window)
      : k_(k),
        window_(window),
        places_(k.size(rows_size) * k.size(columns_size)),
        copy_(k.size(copy_size)),
        channel_(copy_ == 0 ? places_ : phases(window) * window.size[1] * copy_),
        taps_(k.scratch<int64_t>()),
        depth_(k.size(channels_size) * window.taps()) {
    for (int64_t tap = 0; tap < std::min(depth_, window.taps()); ++tap) {
      const int64_t down = tap / window.size[1] * window.dilations[0];
      taps_[tap] = (down % window.strides[0] * window.size[1] + tap % window.size[1]) * copy_ +
                   down / window.strides[0] * k.size(columns_size);
    }
    for (int64_t tap = window.taps(); tap < depth_; ++tap) taps_[tap] = taps_[tap - window.taps()] + channel_;
  }

  /// The most threads that there is room for.
  int workers() const { return static_cast<int>(k_.size(workers_size)); }
  /// A map is cut between so many lines of places: its rows, or if nothing is padded its vectors.
  int64_t lines() const { return (places_ + line() - 1) / line(); }

  /// Calls `body(patches, first place)` on bands that cover the lines from `begin` up to `end`. The channels are those
  /// from `plane` on, which is counted over all the images.
  template <class T, class Body>
  void for_each_band(const Machine<T>& machine, int64_t worker, int64_t plane, int64_t begin, int64_t end,
                     const Body& body) const {
    const Operand x = k_.input(0);
    if (copy_ == 0) {
      const int64_t first = begin * line();
      const T* pixels = x.data<T>() + plane * places_;
      return body(kernels::Patches<T>{pixels + first, taps_, depth_, std::min(end * line(), places_) - first}, first);
    }
    const int64_t channels = k_.size(channels_size);
    T* room = reinterpret_cast<T*>(taps_ + whole_vectors(depth_)) + worker * channels * channel_;
    const kernels::Slide across = slide_of(k_, window_, 1, x.dim(3), line());
    kernels::for_each_run(end - begin, k_.size(band_size), [&](int64_t row, int64_t rows) {
      // A window whose taps are the phases of the stride.
      kernels::Slide down = slide_of(k_, window_, 0, x.dim(2), rows + halo(window_));
      down.window = phases(window_);
      down.dilation = 1;
      down.before -= (begin + row) * down.stride;
      kernels::convolution_kernels<T>(machine.device == Device::cpu)
          .im2col(planes_of<T>(x, plane, down, across), channels, 0, copy_, room);
      body(kernels::Patches<T>{room, taps_, depth_, rows * line()}, (begin + row) * line());
    });
  }

 private:
  /// After the two of `before`.
  enum Size { rows_size = 2, columns_size, channels_size, band_size, copy_size, workers_size };

  int64_t line() const { return copy_ == 0 ? kernels::max_lanes : k_.size(columns_size); }

  const KernelContext& k_;
  const SlidingWindow& window_;
  int64_t places_;
  /// How far apart the copies are, or 0 if the image is read where it lies; and how far apart the channels are.
  int64_t copy_, channel_;
  int64_t* taps_;
  int64_t depth_;
};

}  // namespace lodc
