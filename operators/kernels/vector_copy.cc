#include "lodc/operators/kernels/strided.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_copy.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

void fill(float value, int64_t count, float* to) {
  if (count < lanes) return store_first(splat(value), to, count);
  cover(count, [&](int64_t k) HWY_ATTR { StoreU(splat(value), d, to + k); });
}

HWY_INLINE void copy_run(const float* from, int64_t count, float* to) {
  if (count < lanes) return store_first(load_first(from, count), to, count);
  cover(count, [&](int64_t k) HWY_ATTR { StoreU(LoadU(d, from + k), d, to + k); });
}

#if HWY_TARGET != HWY_SCALAR

HWY_INLINE void copy_every_second(const float* from, int64_t count, float* to) {
  for (int64_t k = 0; k < count; k += lanes) {
    const int64_t readable = 2 * (count - k) - 1;
    const V high = readable > lanes ? load_or(from + 2 * k + lanes, readable - lanes, 0) : Zero(d);
    store_up_to(ConcatEven(d, high, load_or(from + 2 * k, readable, 0)), to + k, count - k);
  }
}

/// Reads `height` runs of `width`, and writes `width` runs of `height`. Neither is more than a vector.
template <bool Whole>
HWY_INLINE void transpose_tile(const float* from, int64_t from_stride, int64_t height, int64_t width, float* to,
                               int64_t to_stride) {
  V tile[lanes];
  for (int64_t k = 0; k < lanes; ++k)
    tile[k] = Whole || k < height ? load_or(from + k * from_stride, Whole ? lanes : width, 0) : Zero(d);
  // Each round rotates the bits of an element's place in the tile by one.
#pragma GCC unroll 4
  for (int64_t round = 1; round < lanes; round *= 2) {
    V next[lanes];
    for (int64_t k = 0; k < lanes / 2; ++k) {
      next[k] = ConcatEven(d, tile[2 * k + 1], tile[2 * k]);
      next[k + lanes / 2] = ConcatOdd(d, tile[2 * k + 1], tile[2 * k]);
    }
    for (int64_t k = 0; k < lanes; ++k) tile[k] = next[k];
  }
  for (int64_t k = 0; k < (Whole ? lanes : width); ++k)
    store_up_to(tile[k], to + k * to_stride, Whole ? lanes : height);
}

/// `read` is contiguous in the source, and `written` in the target.
void transpose(const float* from, BoxAxis read, BoxAxis written, float* to) {
  // A band of the target's columns at a time, so that each line of both sides is finished while it is in cache.
  constexpr int64_t band = 64;
  for (int64_t first = 0; first < written.count; first += band) {
    for (int64_t r = 0; r < read.count; r += lanes) {
      for (int64_t w = first; w < std::min(written.count, first + band); w += lanes) {
        const int64_t height = std::min(lanes, written.count - w);
        const int64_t width = std::min(lanes, read.count - r);
        const float* source = from + w * written.from_stride + r;
        float* target = to + r * read.to_stride + w;
        if (height == lanes && width == lanes) {
          transpose_tile<true>(source, written.from_stride, height, width, target, read.to_stride);
        } else {
          transpose_tile<false>(source, written.from_stride, height, width, target, read.to_stride);
        }
      }
    }
  }
}

#endif

void copy_matrix(const float* from, BoxAxis rows, BoxAxis columns, float* to) {
  constexpr int64_t long_run = 1024;  // from which the C library's copy is as fast
  if (columns.to_stride == 1 && columns.from_stride == 1 && columns.count < long_run) {
    for (int64_t r = 0; r < rows.count; ++r)
      copy_run(from + r * rows.from_stride, columns.count, to + r * rows.to_stride);
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t thinnest = lanes / 4;  // below which a tile is mostly padding
  if (columns.to_stride == 1 && rows.from_stride == 1 && std::min(rows.count, columns.count) > thinnest)
    return transpose(from, rows, columns, to);
  if (columns.to_stride == 1 && columns.from_stride == 2) {
    for (int64_t r = 0; r < rows.count; ++r)
      copy_every_second(from + r * rows.from_stride, columns.count, to + r * rows.to_stride);
    return;
  }
#endif
  reference::copy_matrix(from, rows, columns, to);
}

}  // namespace

const CopyKernels<float>* copy_table() {
  static constexpr CopyKernels<float> table{fill, copy_matrix};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(copy_table);

const CopyKernels<float>& vector_copy() { return *HWY_DYNAMIC_DISPATCH(copy_table)(); }

}  // namespace lodc::kernels
#endif
