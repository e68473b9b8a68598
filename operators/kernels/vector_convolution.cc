#include "lodc/operators/kernels/convolution.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_convolution.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

/// The widest vectors come with twice the registers.
constexpr int most_filters = lanes == max_lanes ? 8 : 4;

/// Applies `Filters` filters to `Strips` vectors of places at a time. The sums stay in registers.
template <int Filters, int Strips>
void convolve_some(Patches<float> p, FilterBank bank, const float* filters, float* maps) {
  for (int64_t row = 0, column = 0; row < p.rows;) {
    const float* pixels[Strips];
    float* out[Strips];
    int64_t widths[Strips];
    for (int s = 0; s < Strips; ++s) {
      // A strip past the end works on the first one again, and stores nothing.
      const bool real = row < p.rows;
      pixels[s] = p.pixels + (real ? row * p.pitch + column : 0);
      out[s] = maps + (real ? row * p.columns + column : 0);
      widths[s] = real ? p.columns - column : 0;
      column += lanes;
      if (column >= p.columns) {
        column = 0;
        ++row;
      }
    }
    V sums[Filters][Strips];
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Strips; ++k) sums[k / Strips][k % Strips] = Zero(d);
    for (int64_t k = 0; k < p.depth; ++k) {
      V seen[Strips];
      for (int s = 0; s < Strips; ++s) seen[s] = LoadU(d, pixels[s] + p.taps[k]);
#pragma GCC unroll 8
      for (int f = 0; f < Filters; ++f) {
        const V weight = splat(filters[f * bank.filter_stride + k]);
        for (int s = 0; s < Strips; ++s) sums[f][s] = MulAdd(weight, seen[s], sums[f][s]);
      }
    }
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Strips; ++k)
      store_up_to(sums[k / Strips][k % Strips], out[k % Strips] + k / Strips * bank.map_stride, widths[k % Strips]);
  }
}

/// Sums for `Filters` maps and `Taps` taps at a time, in registers.
template <int Filters, int Taps>
HWY_FLATTEN void correlate_some(Patches<float> p, FilterBank bank, const float* maps, float* filters) {
  for (int64_t first = 0; first < p.depth; first += Taps) {
    const float* pixels[Taps];
    // A tap past the end works on the last one again.
    for (int t = 0; t < Taps; ++t) pixels[t] = p.seen(std::min(first + t, p.depth - 1), 0);
    V sums[Filters][Taps];
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Taps; ++k) sums[k / Taps][k % Taps] = Zero(d);
    const auto add_strip = [&](int64_t column, int64_t width) HWY_ATTR {
      for (int64_t row = 0; row < p.rows; ++row) {
        V seen[Taps];
        for (int t = 0; t < Taps; ++t) seen[t] = load_or(pixels[t] + row * p.pitch + column, width, 0);
#pragma GCC unroll 8
        for (int f = 0; f < Filters; ++f) {
          const V value = load_or(maps + f * bank.map_stride + row * p.columns + column, width, 0);
          for (int t = 0; t < Taps; ++t) sums[f][t] = MulAdd(value, seen[t], sums[f][t]);
        }
      }
    };
    int64_t column = 0;
    for (; column + lanes <= p.columns; column += lanes) add_strip(column, lanes);
    if (column < p.columns) add_strip(column, (p.columns - column) % lanes);
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Taps; ++k) {
      if (first + k % Taps < p.depth)
        filters[k / Taps * bank.filter_stride + first + k % Taps] += GetLane(SumOfLanes(d, sums[k / Taps][k % Taps]));
    }
  }
}

/// Calls `body.operator()<Filters>(first)` on tiles that cover the filters.
template <class Body>
HWY_INLINE void for_each_tile(int64_t count, const Body& body) {
  int64_t f = 0;
  for (; f + most_filters <= count; f += most_filters) body.template operator()<most_filters>(f);
  for (; f + 4 <= count; f += 4) body.template operator()<4>(f);
  for (; f < count; ++f) body.template operator()<1>(f);
}

void convolve(const Patches<float>& p, const FilterBank& bank, const float* filters, float* maps) {
  for_each_tile(bank.count, [&]<int Filters>(int64_t f) {
    convolve_some<Filters, Filters == 1 ? 8 : 3>(p, bank, filters + f * bank.filter_stride, maps + f * bank.map_stride);
  });
}

void correlate(const Patches<float>& p, const FilterBank& bank, const float* maps, float* filters) {
  for_each_tile(bank.count, [&]<int Filters>(int64_t f) {
    correlate_some<Filters, 3>(p, bank, maps + f * bank.map_stride, filters + f * bank.filter_stride);
  });
}

}  // namespace

const ConvolutionKernels<float>* convolution_table() {
  static constexpr ConvolutionKernels<float> table{convolve, correlate};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(convolution_table);

const ConvolutionKernels<float>& vector_convolution() { return *HWY_DYNAMIC_DISPATCH(convolution_table)(); }

}  // namespace lodc::kernels
#endif
