#pragma once

// Products with int8 weights. Each row of the other operand is rounded to 256 even steps that span its own range, so
// no input is clipped, and a row's result does not depend on the rest of the batch.

#include <algorithm>
#include <cstring>

#include "lodc/operators/kernels/product.h"

namespace lodc::kernels {

/// The most products of a code and a weight that an int32 is sure to hold.
inline constexpr int64_t deepest_quantized = 1 << 16;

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

/// A row of the operand that is rounded as the product runs.
struct BalancedRow {
  const float* x;
  const float* balance;
  int64_t count;

  float operator[](int64_t k) const { return balance == nullptr ? x[k] : x[k] * balance[k]; }
};

inline Steps steps_of(const BalancedRow& row) {
  float low = 0;
  float high = 0;
  bool finite = true;
  for (int64_t k = 0; k < row.count; ++k) {
    low = std::min(low, row[k]);
    high = std::max(high, row[k]);
    finite = finite && std::isfinite(row[k]);
  }
  return steps_between(low, high, finite);
}

/// `p` with `b` in place of its own. Its a is plain, its alpha is 1, and its addend is not c.
inline void multiply_quantized(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish) {
  // A row is rounded a piece at a time, and the sums wait as integers in c, so that this needs no other memory.
  constexpr int64_t piece = 128;
  int16_t codes[piece];
  for (int64_t i = 0; i < p.m; ++i) {
    const BalancedRow row{p.a.from(i, 0).data, b.balance, p.k};
    const Steps steps = steps_of(row);
    float* out = p.c + i * p.c_stride;
    std::fill_n(out, p.n, 0.0F);
    for (int64_t first = 0; first < p.k && steps.inverse != 0; first += piece) {
      const int64_t count = std::min(piece, p.k - first);
      for (int64_t k = 0; k < count; ++k)
        codes[k] = static_cast<int16_t>(std::min<long>(std::lrint(row[first + k] * steps.inverse), 255 - steps.zero));
      for (int64_t j = 0; j < p.n; ++j) {
        int32_t sum;
        std::memcpy(&sum, out + j, sizeof(sum));
        if (b.packed) {
          for (int64_t k = 0; k < count; ++k) sum += codes[k] * b.data[packed_place(j, first + k, p.k)];
        } else {
          const int8_t* weights = b.data + j * p.k + first;
          for (int64_t k = 0; k < count; ++k) sum += codes[k] * weights[k];
        }
        std::memcpy(out + j, &sum, sizeof(sum));
      }
    }
    for (int64_t j = 0; j < p.n; ++j) {
      int32_t sum;
      std::memcpy(&sum, out + j, sizeof(sum));
      out[j] =
          static_cast<float>(sum) * (steps.step * b.scales[j]) + (p.addend.data == nullptr ? 0 : p.addend.at(i, j));
    }
  }
  if (finish != nullptr) finish->run(finish->argument, 0, p.m, 0, p.n);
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

struct QuantizedKernels {
  void (*multiply)(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish);
  void (*dequantize_row)(const int8_t* weights, float scale, int64_t count, float* out);
};

inline constexpr QuantizedKernels reference_quantized{multiply_quantized, dequantize_row};

/// In the widest vector instructions that this processor has. Without `vnni`, as if it lacked that extension.
const QuantizedKernels& vector_quantized(bool vnni = true);

}  // namespace lodc::kernels
