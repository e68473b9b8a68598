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

HWY_INLINE V load_floats(const float* x) { return LoadU(d, x); }
HWY_INLINE V load_floats(const int8_t* x) { return ConvertTo(d, PromoteTo(Ints(), LoadU(Rebind<int8_t, D>(), x))); }

/// A row that is narrower than a vector. The other lanes may hold anything.
HWY_INLINE V load_narrow(const Rows<float>& rows, const float* row) { return load_first(row, rows.width); }
HWY_INLINE V load_narrow(const Rows<int8_t>& rows, const int8_t* row) {
  // Bytes have no masked load, but nothing writes to the rows that follow in a table of weights.
  if (rows.data + rows.height * rows.stride - row >= lanes) return load_floats(row);
  int8_t padded[lanes]{};
  std::copy_n(row, rows.width, padded);
  return load_floats(padded);
}

/// Folds `Vectors` vectors of columns, held in registers; with 0, less than one. A vector that would overhang the row
/// ends where that does, and repeats some columns.
template <Fold Kind, int Vectors, class T, class... Weight>
HWY_INLINE void fold_columns(const Rows<T>& rows, int64_t first, float scale, float* out, const Weight&... weight) {
  constexpr int count = std::max(Vectors, 1);
  const int64_t last = rows.width - lanes;
  const auto column = [&](int j) { return 2 * j < Vectors ? first + j * lanes : std::min(first + j * lanes, last); };
  V totals[count];
  for (V& total : totals) total = splat(identity<float>(Kind));
  for (int64_t k = 0; k < rows.count;) {
    V parts[count];
    for (V& part : parts) part = splat(identity<float>(Kind));
    for (const int64_t end = std::min(rows.count, k + block_terms); k < end; ++k) {
      const T* row = rows.row(k);
      if (row == nullptr) continue;
      for (int j = 0; j < count; ++j) {
        V value = Vectors == 0 ? load_narrow(rows, row) : load_floats(row + column(j));
        ((value = Mul(value, splat(weight(k)))), ...);
        parts[j] = fold_pair<Kind>(parts[j], value);
      }
    }
    for (int j = 0; j < count; ++j) totals[j] = fold_pair<Kind>(totals[j], parts[j]);
  }
  for (int j = 0; j < Vectors; ++j) StoreU(Mul(totals[j], splat(scale)), d, out + column(j));
  if (Vectors == 0) store_first(Mul(totals[0], splat(scale)), out, rows.width);
}

/// As `RowKernels::fold_rows`. If `weight` is given, the k-th row is first multiplied by `weight(k)`.
template <Fold Kind, class T, class... Weight>
void fold_rows_as(const Rows<T>& rows, float scale, float* out, const Weight&... weight) {
  if (rows.width < lanes) return fold_columns<Kind, 0>(rows, 0, scale, out, weight...);
  // No tile leaves less than a vector, for the next would then read columns that are written, and `out` may be a row.
  for (int64_t first = 0; first < rows.width;) {
    const int64_t left = rows.width - first;
    const auto tile = [&]<int Vectors>() HWY_ATTR {
      fold_columns<Kind, Vectors>(rows, first, scale, out, weight...);
      first += Vectors * lanes;
    };
    if (left > 4 * lanes && (left <= 8 * lanes || left >= 9 * lanes)) {
      tile.template operator()<8>();
    } else if (left > 2 * lanes) {
      tile.template operator()<4>();
    } else if (left > lanes) {
      tile.template operator()<2>();
    } else {
      tile.template operator()<1>();
    }
  }
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
