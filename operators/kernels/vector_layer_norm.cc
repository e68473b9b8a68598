#include <array>

#include "lodc/operators/kernels/layer_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_layer_norm.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

/// A vector's worth of a row's columns, or the fewer that end it.
template <bool Whole>
struct Columns {
  int64_t first, count;

  HWY_INLINE V load(const float* row) const { return Whole ? LoadU(d, row + first) : load_first(row + first, count); }
  HWY_INLINE V load_or(const float* row, float absent) const { return row != nullptr ? load(row) : splat(absent); }
  /// row - centre, and zeros past the end.
  HWY_INLINE V centred(const float* row, V centre) const {
    const V difference = Sub(load(row), centre);
    return Whole ? difference : IfThenElseZero(FirstN(d, count), difference);
  }
  HWY_INLINE void store(V x, float* row) const {
    Whole ? StoreU(x, d, row + first) : store_first(x, row + first, count);
  }
};

template <class Body>
HWY_INLINE void for_columns(int64_t begin, int64_t end, const Body& body) {
  for (; begin + lanes <= end; begin += lanes) body(Columns<true>{begin, lanes});
  if (begin < end) body(Columns<false>{begin, end - begin});
}

/// The means over a row of the terms that `add(columns, sums)` adds up. Blocks keep long rows accurate.
template <size_t Count, class AddTerms>
HWY_INLINE std::array<float, Count> row_means(int64_t width, const AddTerms& add) {
  constexpr int64_t block = 256 * lanes;
  const float share = 1 / static_cast<float>(width);
  std::array<float, Count> means{};
  for (int64_t begin = 0; begin < width; begin += block) {
    V sums[Count];
    HWY_UNROLL(4) for (V& sum : sums) sum = Zero(d);
    for_columns(begin, std::min(width, begin + block), [&](auto columns) HWY_ATTR { add(columns, sums); });
    HWY_UNROLL(4) for (size_t k = 0; k < Count; ++k) means[k] += GetLane(SumOfLanes(d, sums[k])) * share;
  }
  return means;
}

/// A float cannot hold a large mean closely enough, so moments are taken about this, and the first one corrects it.
HWY_INLINE V rough_mean(const float* x, int64_t width) {
  return splat(
      row_means<1>(width, [&](auto columns, V* sums) HWY_ATTR { sums[0] = Add(sums[0], columns.load(x)); })[0]);
}

HWY_INLINE float inverse_deviation(float first_moment, float second_moment, double epsilon) {
  return 1 / std::sqrt(std::max(second_moment - first_moment * first_moment, 0.0F) + static_cast<float>(epsilon));
}

/// Each step waits for a sum across lanes or a root. Taking it for this many rows in turn lets the waits overlap.
constexpr int64_t rows_together = 4;

HWY_FLATTEN void forward(const NormRows<float>& given, float* y) {
  const NormRows<float> rows = given;  // a local cannot alias the stores, so it stays in registers
  const int64_t width = rows.width;
  for (int64_t top = 0; top < rows.count; top += rows_together) {
    const int64_t count = std::min(rows_together, rows.count - top);
    V centres[rows_together];
    std::array<float, 2> moments[rows_together];
    for (int64_t r = 0; r < count; ++r) centres[r] = rough_mean(rows.x + (top + r) * width, width);
    for (int64_t r = 0; r < count; ++r) {
      moments[r] = row_means<2>(width, [&](auto columns, V* sums) HWY_ATTR {
        const V centred = columns.centred(rows.x + (top + r) * width, centres[r]);
        sums[0] = Add(sums[0], centred);
        sums[1] = MulAdd(centred, centred, sums[1]);
      });
    }
    for (int64_t r = 0; r < count; ++r) {
      const V centre = centres[r];
      const V residue = splat(moments[r][0]);
      const V inverse = splat(inverse_deviation(moments[r][0], moments[r][1], rows.epsilon));
      const int64_t row = (top + r) * width;
      for_columns(0, width, [&](auto columns) HWY_ATTR {
        const V standard = Mul(Sub(columns.centred(rows.x + row, centre), residue), inverse);
        columns.store(MulAdd(standard, columns.load_or(rows.scale, 1), columns.load_or(rows.bias, 0)), y + row);
      });
    }
  }
}

HWY_FLATTEN void backward(const NormRows<float>& given, const float* dy, const NormGradients<float>& results) {
  const NormRows<float> rows = given;
  const NormGradients<float> out = results;
  const int64_t width = rows.width;
  std::fill_n(out.scale, width, 0.0F);
  std::fill_n(out.bias, width, 0.0F);
  for (int64_t top = 0; top < rows.count; top += rows_together) {
    const int64_t count = std::min(rows_together, rows.count - top);
    V centres[rows_together];
    std::array<float, 4> moments[rows_together];
    for (int64_t r = 0; r < count; ++r) centres[r] = rough_mean(rows.x + (top + r) * width, width);
    for (int64_t r = 0; r < count; ++r) {
      const int64_t row = (top + r) * width;
      moments[r] = row_means<4>(width, [&](auto columns, V* sums) HWY_ATTR {
        const V centred = columns.centred(rows.x + row, centres[r]);
        const V scaled = Mul(columns.load(dy + row), columns.load_or(rows.scale, 1));
        sums[0] = Add(sums[0], centred);
        sums[1] = MulAdd(centred, centred, sums[1]);
        sums[2] = Add(sums[2], scaled);
        sums[3] = MulAdd(scaled, centred, sums[3]);
      });
    }
    for (int64_t r = 0; r < count; ++r) {
      const V centre = centres[r];
      const V residue = splat(moments[r][0]);
      const V inverse = splat(inverse_deviation(moments[r][0], moments[r][1], rows.epsilon));
      const V mean_scaled = splat(moments[r][2]);
      const V along = Mul(NegMulAdd(residue, mean_scaled, splat(moments[r][3])), inverse);
      const int64_t row = (top + r) * width;
      for_columns(0, width, [&](auto columns) HWY_ATTR {
        const V standard = Mul(Sub(columns.centred(rows.x + row, centre), residue), inverse);
        const V incoming = columns.load(dy + row);
        columns.store(MulAdd(incoming, standard, columns.load(out.scale)), out.scale);
        columns.store(Add(incoming, columns.load(out.bias)), out.bias);
        const V scaled = Mul(incoming, columns.load_or(rows.scale, 1));
        columns.store(Mul(Sub(scaled, MulAdd(standard, along, mean_scaled)), inverse), out.x + row);
      });
    }
  }
}

}  // namespace

const NormKernels<float>* norm_table() {
  static constexpr NormKernels<float> table{forward, backward};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(norm_table);

const NormKernels<float>& vector_norm() { return *HWY_DYNAMIC_DISPATCH(norm_table)(); }

}  // namespace lodc::kernels
#endif
