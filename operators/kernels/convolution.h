#pragma once

// Convolution and pooling. Vectors run along the places of a map, so images keep their layout.

#include <utility>

#include "lodc/operators/kernels/patches.h"
#include "lodc/operators/kernels/row_kernels.h"
#include "lodc/operators/kernels/vector_code.h"

namespace lodc::kernels {

/// Calls `body(first, count)` on runs of nearly one length, at most `most`, since a short tile is slow. Longer ones
/// come last.
template <class Body>
void for_each_run(int64_t count, int64_t most, const Body& body) {
  const int64_t runs = (count + most - 1) / most;
  const int64_t length = runs > 1 ? count / runs : count;
  const int64_t longer = runs > 1 ? count % runs : 0;
  for (int64_t run = 0, first = 0; run < runs; ++run) {
    const int64_t own = run < runs - longer ? length : length + 1;
    body(std::exchange(first, first + own), own);
  }
}

enum class Activation : uint8_t { none, clip, leak, gate };

/// What becomes of each sum before it is stored: activation(sum * scale + shift + addend). Any pointer may be null.
template <class T>
struct Finishing {
  /// One for each map. `slope` is that of a leak.
  const T* scale = nullptr;
  const T* shift = nullptr;
  const T* slope = nullptr;
  /// Laid out as the maps are.
  const T* addend = nullptr;
  Activation activation = Activation::none;
  /// The bounds of a clip. A gate is x * clip(x * gate_scale + gate_shift).
  T low = 0, high = 0, gate_scale = 1, gate_shift = 0;

  /// For the maps from `map` on, whose first element is `offset` into the addend.
  Finishing from(int64_t map, int64_t offset) const {
    Finishing part = *this;
    for (const T** each : {&part.scale, &part.shift, &part.slope}) *each += *each != nullptr ? map : 0;
    part.addend += addend != nullptr ? offset : 0;
    return part;
  }

  T operator()(T x, int64_t map, int64_t offset) const {
    if (scale != nullptr) x *= scale[map];
    if (shift != nullptr) x += shift[map];
    if (addend != nullptr) x += addend[offset];
    if (activation == Activation::leak) return apply_scalar<Opcode::leak>(x, slope[map], T{});
    if (activation == Activation::gate) return x * apply_scalar<Opcode::clip>(x * gate_scale + gate_shift, low, high);
    return activation == Activation::clip ? apply_scalar<Opcode::clip>(x, low, high) : x;
  }
};

/// What a window sees at a run of places: tap k sees pixels[taps[k] + place].
template <class T>
struct Patches {
  const T* pixels;
  const int64_t* taps;
  int64_t depth, places;

  const T* seen(int64_t tap) const { return pixels + taps[tap]; }
};

/// `count` filters, each with a weight for every tap and a map that has a number for every place. The strides lead from
/// one filter or map to the next.
struct FilterBank {
  int64_t count, filter_stride, map_stride;
  /// A hint that the maps are part of a tensor too large for any cache, so their old contents are not worth fetching.
  bool outgrows_caches = false;
};

/// Consecutive planes of pixels, over each of which a window slides.
template <class T>
struct Planes {
  const T* pixels;
  Slide down, across;
  /// The tensor that holds them, all of which may be read.
  const T* begin;
  const T* end;
};

template <class T>
struct ConvolutionKernels {
  /// Sets each place of each map to the finished sum over the taps of weight times pixel.
  void (*convolve)(const Patches<T>& patches, const FilterBank& bank, const T* filters, const Finishing<T>& finishing,
                   T* maps);
  /// Adds to each weight the sum over the places of map times pixel.
  void (*correlate)(const Patches<T>& patches, const FilterBank& bank, const T* maps, T* filters);
  /// What each tap sees of each of `count` planes, as [places down, places across]. Taps lie `tap_stride` apart, and
  /// those of one plane follow those of the last.
  void (*im2col)(const Planes<T>& planes, int64_t count, T fill, int64_t tap_stride, T* taps);
  /// Folds the pixels that each window covers. In a sum each plane has one filter, or with none every weight is 1. A
  /// maximum takes neither filters nor finishing.
  void (*fold_windows)(const Planes<T>& planes, Fold fold, const FilterBank& bank, const T* filters,
                       const Finishing<T>& finishing, T* maps);
};

namespace reference {

template <class T>
void convolve(const Patches<T>& p, const FilterBank& bank, const T* filters, const Finishing<T>& finishing, T* maps) {
  for (int64_t f = 0; f < bank.count; ++f) {
    T* map = maps + f * bank.map_stride;
    std::fill_n(map, p.places, T{0});
    for (int64_t k = 0; k < p.depth; ++k) add_scaled(p.seen(k), filters[f * bank.filter_stride + k], p.places, map);
    for (int64_t place = 0; place < p.places; ++place)
      map[place] = finishing(map[place], f, f * bank.map_stride + place);
  }
}

template <class T>
void correlate(const Patches<T>& p, const FilterBank& bank, const T* maps, T* filters) {
  for (int64_t f = 0; f < bank.count; ++f) {
    for (int64_t k = 0; k < p.depth; ++k) {
      double total = 0;
      for (int64_t place = 0; place < p.places; ++place) total += maps[f * bank.map_stride + place] * p.seen(k)[place];
      filters[f * bank.filter_stride + k] += static_cast<T>(total);
    }
  }
}

template <class T>
void im2col(const Planes<T>& p, int64_t count, T fill, int64_t tap_stride, T* taps) {
  const int64_t each = p.down.window * p.across.window;
  for (int64_t tap = 0; tap < each; ++tap) {
    const Overlap rows = p.down.inside(tap / p.across.window);
    const Overlap columns = p.across.inside(tap % p.across.window);
    for (int64_t plane = 0; plane < count; ++plane) {
      T* seen = taps + (plane * each + tap) * tap_stride;
      std::fill_n(seen, p.down.places * p.across.places, fill);
      copy_matrix(p.pixels + (plane * p.down.size + rows.wide_first) * p.across.size + columns.wide_first,
                  {rows.count, p.down.stride * p.across.size, p.across.places}, {columns.count, p.across.stride, 1},
                  seen + rows.narrow_first * p.across.places + columns.narrow_first);
    }
  }
}

template <class T>
void fold_windows(const Planes<T>& p, Fold fold, const FilterBank& bank, const T* filters,
                  const Finishing<T>& finishing, T* maps) {
  const int64_t places = p.down.places * p.across.places;
  for (int64_t f = 0; f < bank.count; ++f) {
    const T* plane = p.pixels + f * p.down.size * p.across.size;
    T* map = maps + f * bank.map_stride;
    std::fill_n(map, places, identity<T>(fold));
    for (int64_t tap = 0; tap < p.down.window * p.across.window; ++tap) {
      const Overlap rows = p.down.inside(tap / p.across.window);
      const Overlap columns = p.across.inside(tap % p.across.window);
      const T weight = filters != nullptr ? filters[f * bank.filter_stride + tap] : 1;
      for (int64_t r = 0; r < rows.count; ++r) {
        const T* from = plane + (rows.wide_first + r * p.down.stride) * p.across.size + columns.wide_first;
        T* to = map + (rows.narrow_first + r) * p.across.places + columns.narrow_first;
        for (int64_t c = 0; c < columns.count; ++c) {
          const T pixel = from[c * p.across.stride];
          to[c] = fold == Fold::max ? larger(pixel, to[c]) : to[c] + weight * pixel;
        }
      }
    }
    for (int64_t place = 0; place < places; ++place) map[place] = finishing(map[place], f, f * bank.map_stride + place);
  }
}

}  // namespace reference

const ConvolutionKernels<float>& vector_convolution();

/// The vector forms if they are wanted and `T` has them, and otherwise the plain ones.
template <class T>
const ConvolutionKernels<T>& convolution_kernels([[maybe_unused]] bool vectors) {
  static constexpr ConvolutionKernels<T> plain{reference::convolve<T>, reference::correlate<T>, reference::im2col<T>,
                                               reference::fold_windows<T>};
  if constexpr (has_vector_code<T>) return vectors ? vector_convolution() : plain;
  return plain;
}

}  // namespace lodc::kernels
