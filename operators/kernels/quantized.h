#pragma once

// Products with int8 weights. Each row of the other operand is rounded to 256 even steps that span its own range, so
// no input is clipped, and a row's result does not depend on the rest of the batch.

#include <algorithm>
#include <cstring>

#include "lodc/operators/kernels/convolution.h"
#include "lodc/operators/kernels/product.h"

namespace lodc::kernels {

/// The most products of a code and a weight that an int32 is sure to hold.
inline constexpr int64_t deepest_quantized = 1 << 16;
/// The most weights of a filter. Their number must also be a multiple of `quad`.
inline constexpr int64_t deepest_filter = 1 << 14;

/// A packed matrix is cut into panels of 16 channels. A line of a panel has four weights of each channel, and a last
/// line has each channel's sum as an int32.
inline constexpr int64_t quad = 4;
inline constexpr int64_t line_bytes = panel_width * quad;

inline int64_t quads_for(int64_t depth) { return (depth + quad - 1) / quad; }
inline int64_t panel_bytes(int64_t depth) { return (quads_for(depth) + 1) * line_bytes; }

/// Where a packed matrix keeps a channel's k-th weight.
inline int64_t packed_place(int64_t channel, int64_t k, int64_t depth) {
  return channel / panel_width * panel_bytes(depth) + k / quad * line_bytes + channel % panel_width * quad + k % quad;
}

/// `depth` weights and a scale for each channel of a product's result.
struct QuantizedMatrix {
  const int8_t* data;
  const float* scales;
  /// A factor for each column of the other operand, or null.
  const float* balance;
  int64_t depth;
  bool packed;

  /// The part from this channel on. In a packed matrix it must be a panel's first.
  QuantizedMatrix from(int64_t channel) const {
    return {data + (packed ? packed_place(channel, 0, depth) : channel * depth), scales + channel, balance, depth,
            packed};
  }
};

/// The code c stands for (c - zero) * step.
struct Steps {
  float step = 0;
  float inverse = 0;
  int32_t zero = 0;
};

/// `low` and `high` lie on either side of 0. A row that is not finite gives NaN, and one of subnormals gives zeros.
inline Steps steps_between(float low, float high, bool finite) {
  if (!finite) return {std::numeric_limits<float>::quiet_NaN(), 0, 0};
  const float step = high / 255 - low / 255;  // the range itself may overflow
  if (step < std::numeric_limits<float>::min()) return {};
  const float inverse = 1 / step;
  return {step, inverse, static_cast<int32_t>(std::lrint(-low * inverse))};
}

/// Rounds the row whose k-th element is `x(k)`, and sets `out[j * stride]` to the sum of its steps times the weights of
/// channel j. Returns the size of a step.
template <class Row>
float multiply_row(const Row& x, const QuantizedMatrix& b, int64_t channels, float* out, int64_t stride) {
  const auto balanced = [&](int64_t k) { return b.balance == nullptr ? x(k) : x(k) * b.balance[k]; };
  float low = 0;
  float high = 0;
  bool finite = true;
  for (int64_t k = 0; k < b.depth; ++k) {
    const float value = balanced(k);
    low = std::min(low, value);
    high = std::max(high, value);
    finite = finite && std::isfinite(value);
  }
  const Steps steps = steps_between(low, high, finite);

  // The row is rounded a piece at a time, and the sums wait as integers in `out`, so that this needs no other memory.
  constexpr int64_t piece = 128;
  int16_t codes[piece];
  const auto sum_at = [&](int64_t j) {
    int32_t sum;
    std::memcpy(&sum, out + j * stride, sizeof(sum));
    return sum;
  };
  for (int64_t j = 0; j < channels; ++j) out[j * stride] = 0;
  for (int64_t first = 0; first < b.depth && steps.inverse != 0; first += piece) {
    const int64_t count = std::min(piece, b.depth - first);
    for (int64_t k = 0; k < count; ++k)
      codes[k] =
          static_cast<int16_t>(std::min<long>(std::lrint(balanced(first + k) * steps.inverse), 255 - steps.zero));
    for (int64_t j = 0; j < channels; ++j) {
      int32_t sum = sum_at(j);
      if (b.packed) {
        for (int64_t k = 0; k < count; ++k) sum += codes[k] * b.data[packed_place(j, first + k, b.depth)];
      } else {
        const int8_t* weights = b.data + j * b.depth + first;
        for (int64_t k = 0; k < count; ++k) sum += codes[k] * weights[k];
      }
      std::memcpy(out + j * stride, &sum, sizeof(sum));
    }
  }
  for (int64_t j = 0; j < channels; ++j) out[j * stride] = static_cast<float>(sum_at(j));
  return steps.step;
}

/// `p` with `b` in place of its own. Its a is plain, its alpha is 1, and its addend is not c.
inline void multiply_quantized(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish) {
  for (int64_t i = 0; i < p.m; ++i) {
    const float* x = p.a.from(i, 0).data;
    float* out = p.c + i * p.c_stride;
    const float step = multiply_row([x](int64_t k) { return x[k]; }, b, p.n, out, 1);
    for (int64_t j = 0; j < p.n; ++j)
      out[j] = out[j] * (step * b.scales[j]) + (p.addend.data == nullptr ? 0 : p.addend.at(i, j));
  }
  if (finish != nullptr) finish->run(finish->argument, 0, p.m, 0, p.n);
}

/// As `ConvolutionKernels::convolve`. What the window sees at one place is a row, and `finishing` has the scales.
inline void convolve_quantized(const Patches<float>& p, const FilterBank& bank, const int8_t* filters,
                               const float* balance, const Finishing<float>& finishing, float* maps) {
  for (int64_t place = 0; place < p.places; ++place) {
    const float step =
        multiply_row([&](int64_t k) { return p.seen(k)[place]; }, {filters, nullptr, balance, p.depth, false},
                     bank.count, maps + place, bank.map_stride);
    for (int64_t f = 0, at = place; f < bank.count; ++f, at += bank.map_stride)
      maps[at] = finishing(maps[at] * step, f, at);
  }
}

inline void pack_quantized(const int8_t* weights, int64_t channels, int64_t depth, int8_t* out) {
  std::fill_n(out, panels_for(channels) * panel_bytes(depth), int8_t{0});
  for (int64_t channel = 0; channel < channels; ++channel) {
    int8_t* first = out + packed_place(channel, 0, depth);
    int32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += first[k / quad * line_bytes + k % quad] = weights[channel * depth + k];
    std::memcpy(first + quads_for(depth) * line_bytes, &sum, sizeof(sum));
  }
}

inline void dequantize_row(const int8_t* __restrict weights, float scale, int64_t count, float* __restrict out) {
  for (int64_t k = 0; k < count; ++k) out[k] = static_cast<float>(weights[k]) * scale;
}

/// `factor` times the sum of the rows that an index picks, each times its scale.
inline void sum_quantized_rows(const Rows<int8_t>& rows, const float* scales, float factor, float* out) {
  reference::fold_terms(Fold::sum, rows, factor, out,
                        [&](int64_t k, int8_t code) { return static_cast<float>(code) * scales[rows.index[k]]; });
}

struct QuantizedKernels {
  void (*multiply)(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish);
  void (*convolve)(const Patches<float>& p, const FilterBank& bank, const int8_t* filters, const float* balance,
                   const Finishing<float>& finishing, float* maps);
  void (*dequantize_row)(const int8_t* weights, float scale, int64_t count, float* out);
  void (*sum_rows)(const Rows<int8_t>& rows, const float* scales, float factor, float* out);
  /// The time of a product, in hundredths of that in f32.
  int cost = 100;
};

inline constexpr QuantizedKernels reference_quantized{multiply_quantized, convolve_quantized, dequantize_row,
                                                      sum_quantized_rows};

/// In the widest vector instructions that this processor has. Without `vnni`, as if it lacked that extension.
const QuantizedKernels& vector_quantized(bool vnni = true);

}  // namespace lodc::kernels
