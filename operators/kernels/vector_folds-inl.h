// Folds rows into one. Highway compiles this file once for each instruction set, hence the guard.
#if defined(LODC_VECTOR_FOLDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODC_VECTOR_FOLDS_INL_H
#undef LODC_VECTOR_FOLDS_INL_H
#else
#define LODC_VECTOR_FOLDS_INL_H
#endif

#include "lodc/operators/kernels/row_kernels.h"
#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {

/// Long sums go in blocks of this many terms, so that rounding error does not grow with the length.
inline constexpr int64_t block_terms = 256;

template <Fold Kind>
HWY_INLINE V fold_pair(V a, V b) {
  if constexpr (Kind == Fold::sum) return Add(a, b);
  return Kind == Fold::max ? larger(b, a) : smaller(b, a);
}

/// A vector of the first `count` elements, as floats, and then zeros.
HWY_INLINE V load_floats(const float* x, int64_t count) { return load_or(x, count, 0); }
HWY_INLINE V load_floats(const int8_t* x, int64_t count) {
  int8_t padded[lanes]{};
  if (count < lanes) x = std::copy_backward(x, x + count, padded + count);
  return ConvertTo(d, PromoteTo(RebindToSigned<D>(), LoadU(Rebind<int8_t, D>(), x)));
}

/// Folds `Vectors` vectors' worth of columns, held in registers. Only a single vector may be partial.
template <Fold Kind, int Vectors, class T, class... Weight>
HWY_INLINE void fold_columns(const Rows<T>& rows, int64_t first, float scale, float* out, const Weight&... weight) {
  const int64_t width = Vectors == 1 ? rows.width - first : lanes;
  V totals[Vectors];
  for (V& total : totals) total = splat(identity<float>(Kind));
  for (int64_t k = 0; k < rows.count;) {
    V parts[Vectors];
    for (V& part : parts) part = splat(identity<float>(Kind));
    for (const int64_t end = std::min(rows.count, k + block_terms); k < end; ++k) {
      const T* row = rows.row(k);
      if (row == nullptr) continue;
      for (int j = 0; j < Vectors; ++j) {
        V value = load_floats(row + first + j * lanes, width);
        ((value = Mul(value, splat(weight(k)))), ...);
        parts[j] = fold_pair<Kind>(parts[j], value);
      }
    }
    for (int j = 0; j < Vectors; ++j) totals[j] = fold_pair<Kind>(totals[j], parts[j]);
  }
  for (int j = 0; j < Vectors; ++j) store_up_to(Mul(totals[j], splat(scale)), out + first + j * lanes, width);
}

/// As `RowKernels::fold_rows`. If `weight` is given, the k-th row is first multiplied by `weight(k)`.
template <Fold Kind, class T, class... Weight>
void fold_rows_as(const Rows<T>& rows, float scale, float* out, const Weight&... weight) {
  int64_t first = 0;
  for (; first + 8 * lanes <= rows.width; first += 8 * lanes) fold_columns<Kind, 8>(rows, first, scale, out, weight...);
  for (; first + 3 * lanes <= rows.width; first += 3 * lanes) fold_columns<Kind, 3>(rows, first, scale, out, weight...);
  for (; first < rows.width; first += lanes) fold_columns<Kind, 1>(rows, first, scale, out, weight...);
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
